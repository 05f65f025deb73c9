{% extends "base/per_element.wgsl" %}
{# Walks along `axis` through the parts until it finds the one that holds the element. #}
{% block element %}
  var source = at;
{% for part in parts[:-1] %}
  if source[{{ axis }}] < {{ part.extent(axis) }} { return {{ part.read("source") }}; }
  source[{{ axis }}] -= {{ part.extent(axis) }};
{% endfor %}
  return {{ parts[-1].read("source") }};
{% endblock %}
