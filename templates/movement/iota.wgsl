{% extends "base/per_element.wgsl" %}
{% block element %}
  return u32_to_{{ out.kind }}(at[0]);
{% endblock %}
