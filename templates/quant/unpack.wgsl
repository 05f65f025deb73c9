{% extends "base/per_element.wgsl" %}
{# One code: its group's number is put together from the words it spans, and then cut to a digit. #}
{% block element %}
{% set word_bits = x.dtype.bits %}
{% set kind = "u32" if width <= 32 else "u64" %}
  let first = at[{{ axis }}] / {{ group_size }}u * {{ width }}u;
  var source = at;
  var number = zero_{{ kind }}();
  for (var done = 0u; done < {{ width }}u;) {
    source[{{ axis }}] = (first + done) / {{ word_bits }}u;
    let skipped = (first + done) % {{ word_bits }}u;
    let count = min({{ word_bits }}u - skipped, {{ width }}u - done);
    let piece = u32_to_{{ kind }}(extractBits({{ x.read("source") }}, skipped, count));
    number |= shift_left_{{ kind }}(piece, u32_to_{{ kind }}(done));
    done += count;
  }
  let radix = u32_to_{{ kind }}({{ radix }}u);
  for (var digit = 0u; digit < at[{{ axis }}] % {{ group_size }}u; digit++) { number = div_{{ kind }}(number, radix); }
  return {{ kind }}_to_u32(mod_{{ kind }}(number, radix));
{% endblock %}
