{% extends "base/per_element.wgsl" %}
{# One tap of one displaced window, interpolated linearly, with zeros around `x`. The axes of the
   result are batch, group, the output's pixel, tap, and channel of the group. #}
{% block element %}
{% set rank = kernel | length %}
  var source: {{ x.Index }};
  source[0] = at[0];
  source[1] = at[1] * {{ out.extent(-1) }} + at[{{ rank + 3 }}];
  let field = source[1] / {{ channels_per_offset }} * {{ out.extent(-2) }} + at[{{ rank + 2 }}];
  var pixel = source;
{% for i in range(rank) %}
  pixel[{{ i + 2 }}] = at[{{ i + 2 }}];
{% endfor %}
  var tap = at[{{ rank + 2 }}];
{% for i in range(rank) | reverse %}
  pixel[1] = field * {{ rank }}u + {{ i }}u;
  let regular{{ i }} = i32(at[{{ i + 2 }}] * {{ strides[i] }} + tap % {{ kernel[i] }} * {{ dilations[i] }}) - {{ before[i] }};
  let position{{ i }} = f32(regular{{ i }}) + {{ offset.read("pixel") }};
  if !is_finite_f32(position{{ i }}) { return 0.0; }
  tap /= {{ kernel[i] }};
{% endfor %}
  pixel[1] = field;
  let weight = {{ mask.read("pixel") if mask else "1.0" }};
  var sum = 0.0;
{% for i in range(rank) %}
  for (var step = 0; step < 2; step++) {
    let corner = floor(position{{ i }}) + f32(step);
    if corner < 0.0 || corner >= f32({{ x.extent(i + 2) }}) { continue; }
    source[{{ i + 2 }}] = u32(corner);
    let weight = weight * (1.0 - abs(corner - position{{ i }}));
{% endfor %}
    sum += weight * {{ x.read("source") }};
  {{ "}" * rank }}
  return sum;
{% endblock %}
