{% extends "base/per_element.wgsl" %}
{# A matrix product with one thread an element: for tiny matrices, and for 64-bit integers. #}
{% block element %}
  var sum = zero_{{ a.kind }}();
  for (var i = 0u; i < {{ a.extent(2) }}; i++) {
    sum = add_{{ a.kind }}(sum, mul_{{ a.kind }}({{ a.at("at[0]", "at[1]", "i") }}, {{ b.at("at[0]", "i", "at[2]") }}));
  }
  return sum;
{% endblock %}
