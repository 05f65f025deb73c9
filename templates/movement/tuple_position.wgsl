{% extends "base/per_element.wgsl" %}
{# The row-major position that a tuple of indices names, among the batches of `extents`. #}
{% block element %}
{% from "movement/index.wgsl" import checked_index with context %}
  var position = at[0];
{% for i, extent in enumerate(extents) %}
{{ checked_index("index%d" % i, indices.at("at[0]", "at[1]", "%du" % i), extent) }}
  position = position * {{ extent }} + index{{ i }};
{% endfor %}
  return position;
{% endblock %}
