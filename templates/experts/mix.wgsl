{% extends "base/per_element.wgsl" %}
{% block element %}
  var sum = 0.0;
  for (var i = 0u; i < {{ weights.extent(1) }}; i++) {
    sum += {{ weights.at("at[0]", "i") }} * {{ results.at("at[0]", "i", "at[1]") }};
  }
  return sum;
{% endblock %}
