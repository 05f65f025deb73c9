{% extends "base/per_element.wgsl" %}
{# A cache of [batch, head, position, depth]: the past, then the new positions, then zeros. Each
   batch entry has its own `start`, and with `counts` its own number of new positions. #}
{% block element %}
  let start = u32({{ start.at("at[0]") }});
  let count = {{ "u32(%s)" % counts.at("at[0]") if counts else new.extent(2) }};
  if start > {{ past.extent(2) if past else "0u" }} || count > {{ new.extent(2) }} || start + count > {{ out.extent(2) }} {
    {{ misfit }};
    return {{ out.type }}();
  }
{% if past %}
  if at[2] < start { return {{ past.read("at") }}; }
{% endif %}
  if at[2] - start >= count { return {{ out.type }}(); }
  return {{ new.at("at[0]", "at[1]", "at[2] - start", "at[3]") }};
{% endblock %}
