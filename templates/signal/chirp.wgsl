{% extends "base/per_element.wgsl" %}
{# exp(+-pi i * n^2 / length). The square is reduced in integers, so the angle loses nothing.
   With `both_ways`, n also counts back from the end, as the taps of a circular convolution do. #}
{% block element %}
  let n = {{ "min(at[1], %s - at[1])" % out.extent(1) if both_ways else "at[1]" }};
  if n >= {{ length }} { return 0.0; }
  let turn = 2u * {{ length }};
  let sin_cos = sin_cos_of_turn(mod_u64(wide_product(n, n), vec2(turn, 0u)).x, turn);
  return {{ scale }} * select({{ "" if rising else "-" }}sin_cos.x, sin_cos.y, at[2] == 0u);
{% endblock %}
