{% extends "base/per_element.wgsl" %}
{# `owners` counts the inputs from 1, and is 0 where none has claimed the place. #}
{% block element %}
  let owner = {{ owners.read("at") }};
  if owner == 0u { return {{ out.type }}(); }
  return {{ x.at("owner - 1u") }};
{% endblock %}
