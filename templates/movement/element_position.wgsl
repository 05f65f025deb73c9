{% extends "base/per_element.wgsl" %}
{# The row-major position in `extents` of the coordinates `at`, with an index in place of `axis`. #}
{% block element %}
{% from "movement/index.wgsl" import checked_index with context %}
{{ checked_index("index", indices.read("at"), extents[axis]) }}
  var position = 0u;
{% for i, extent in enumerate(extents) %}
  position = position * {{ extent }} + {{ "index" if i == axis else "at[%d]" % i }};
{% endfor %}
  return position;
{% endblock %}
