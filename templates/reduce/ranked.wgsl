{% extends "base/per_element.wgsl" %}
{# A 64-bit key that is largest for the winner along `axis`. The high word orders the values, and
   the low word, which holds the position, breaks ties. #}
{% block element %}
  let value = {{ x.read("at") }};
{% set flip = "~" if smallest else "" %}
{% if x.kind == "f32" %}
  let magnitude = magnitude_bits(value);
  let ordered = select(0x80000000u + magnitude, 0x80000000u - magnitude, bitcast<i32>(value) < 0);
  let rank = select({{ flip }}ordered, select(0u, 0xffffffffu, at[{{ axis }}] == 0u), is_nan_f32(value));
{% elif x.kind == "i32" %}
  let rank = {{ flip }}(bitcast<u32>(value) ^ 0x80000000u);
{% else %}
  let rank = {{ flip }}u32(value);
{% endif %}
  return vec2({{ "" if last else "~" }}at[{{ axis }}], rank);
{% endblock %}
