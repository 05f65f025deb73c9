{% extends "base/per_element.wgsl" %}
{# A cache of [batch, head, position, depth]: the past, then the new positions, then zeros. #}
{% block element %}
  let start = u32({{ start.at("at[0]") }});
  if start > {{ past.extent(2) if past else "0u" }} || start + {{ new.extent(2) }} > {{ out.extent(2) }} {
    {{ misfit }};
    return 0.0;
  }
{% if past %}
  if at[2] < start { return {{ past.read("at") }}; }
{% endif %}
  if at[2] - start >= {{ new.extent(2) }} { return 0.0; }
  return {{ new.at("at[0]", "at[1]", "at[2] - start", "at[3]") }};
{% endblock %}
