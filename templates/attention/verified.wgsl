{% extends "base/per_element.wgsl" %}
{# `x` itself, provided that `holds` is true. #}
{% block element %}
  if !{{ holds.read("at") }} { {{ fault }}; }
  return {{ x.read("at") }};
{% endblock %}
