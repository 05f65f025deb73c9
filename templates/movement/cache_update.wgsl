{% extends "base/per_element.wgsl" %}
{# The cache, with `update` laid over it along `axis` from each batch's own start. #}
{% block element %}
  let room = {{ cache.extent(axis) }};
  let start = u32(i64_to_index({{ starts.at("at[0]") }}));
  var source = at;
{% if out_of_range %}
  if start > room - {{ update.extent(axis) }} { {{ out_of_range }}; }
  source[{{ axis }}] -= start;
{% else %}
  source[{{ axis }}] = (at[{{ axis }}] + room - start) % room;
{% endif %}
  if source[{{ axis }}] < {{ update.extent(axis) }} { return {{ update.read("source") }}; }
  return {{ cache.read("at") }};
{% endblock %}
