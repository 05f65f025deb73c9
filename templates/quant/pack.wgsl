{% extends "base/per_element.wgsl" %}
{# One word of packed codes: the bits that it takes from each group that overlaps it. #}
{% block element %}
{% set word_bits = out.dtype.bits %}
  let start = at[{{ axis }}] * {{ word_bits }}u;
  var source = at;
  var word = 0u;
  for (var group = start / {{ width }}u; group * {{ width }}u < start + {{ word_bits }}u; group++) {
    var number = zero_u64();
    for (var digit = {{ group_size }}u; digit > 0u; digit--) {
      source[{{ axis }}] = group * {{ group_size }}u + digit - 1u;
      if source[{{ axis }}] < {{ x.extent(axis) }} {
        number = add_u64(mul_u64(number, u32_to_u64({{ radix }}u)), u32_to_u64({{ x.read("source") }}));
      }
    }
    let first = group * {{ width }}u;
    word |= shift_right_u64(number, u32_to_u64(start - min(first, start))).x << (first - min(first, start));
  }
  return word & {{ 2 ** word_bits - 1 }}u;
{% endblock %}
