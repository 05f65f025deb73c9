{% extends "base/per_element.wgsl" %}
{# Each output coordinate wraps around the input's extent. #}
{% block element %}
  var source: {{ x.Index }};
{% for axis in range(x.rank) %}
  source[{{ axis }}] = at[{{ axis }}] % {{ x.extent(axis) }};
{% endfor %}
  return {{ x.read("source") }};
{% endblock %}
