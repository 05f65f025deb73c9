{% extends "sampling/resize.wgsl" %}
{# Linear interpolation along the last of three axes, rounded as in onnxruntime. Vocoders resize a
   phase so large that its last bit is the noise of their source, which a network then reads.
   onnxruntime interpolates on all three axes, so at the end of each of the other two it adds the
   same samples twice, at half the weight. #}
{% block sample %}
  let position = clamp(position2, 0.0, last2);
  let fraction = position - floor(position);
  source[2] = min(u32(position), {{ x.extent(2) }} - 1u);
  let left = {{ x.read("source") }};
  source[2] = min(source[2] + 1u, {{ x.extent(2) }} - 1u);
  let right = {{ x.read("source") }};
  let ends = u32(at[0] + 1u == {{ x.extent(0) }}) + u32(at[1] + 1u == {{ x.extent(1) }});
  let share = bitcast<f32>((127u - ends) << 23u);
  // The selections keep a compiler from fusing these products into the sums.
  let terms = vec2(
    keep_nan(share * (1.0 - fraction) * left, left),
    keep_nan(share * fraction * right, right),
  );
  var sum = 0.0;
  for (var i = 0u; i < 2u << ends; i++) { sum += terms[i & 1u]; }
  return sum;
{% endblock %}
