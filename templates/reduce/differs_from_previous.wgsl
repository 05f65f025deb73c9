{% extends "base/per_element.wgsl" %}
{# Whether the item at a place of the sorted order is the first of its kind. #}
{% block element %}
  if at[0] == 0u { return true; }
  let item = {{ ordering.at("at[0]") }};
  let previous = {{ ordering.at("at[0] - 1u") }};
  for (var word = 0u; word < {{ keys.extent(2) }}; word++) {
    if {{ keys.at("0u", "item", "word") }} != {{ keys.at("0u", "previous", "word") }} { return true; }
  }
  return false;
{% endblock %}
