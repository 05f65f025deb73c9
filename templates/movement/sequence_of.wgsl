{% extends "base/per_element.wgsl" %}
{# The sequence that each packed token belongs to: the last whose offset is not beyond it. #}
{% block element %}
  var low = 0u;
  var high = {{ offsets.extent(0) }} - 1u;
  while high - low > 1u {
    let middle = (low + high) / 2u;
    if {{ offsets.at("middle") }} <= i32(at[0]) { low = middle; } else { high = middle; }
  }
  let covers = {{ offsets.at("0u") }} == 0 && u32({{ offsets.at(offsets.extent(0) ~ " - 1u") }}) == {{ out.extent(0) }};
  if !covers { {{ misfit }}; }
  return i32(low);
{% endblock %}
