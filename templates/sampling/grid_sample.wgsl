{% extends "base/per_element.wgsl" %}
{# Interpolates `x` at a point with one loop of `taps` for each axis. The padding applies to each
   tap. A point lists its coordinates from the last axis to the first, each from -1 to 1. #}
{% block globals %}
// The pixel that stands for the whole position `tap`, or `extent` if a zero does.
fn {{ out.name }}_pixel(tap: f32, extent: u32) -> u32 {
{% if padding == "zeros" %}
  return select(extent, u32(tap), tap >= 0.0 && tap < f32(extent));
{% elif padding == "border" %}
  return min(u32(max(tap, 0.0)), extent - 1u);
{% else %}
  // The mirrors stand {{ "on the outer pixels' centres" if align_corners else "at the image's edges" }}.
  let turn = {{ "max(2u * extent, 3u) - 2u" if align_corners else "2u * extent" }};
  let folded = u32({{ "abs(tap)" if align_corners else "max(tap, -1.0 - tap)" }}) % turn;
  return min(folded, turn - folded{{ "" if align_corners else " - 1u" }});
{% endif %}
}

{% endblock %}
{% block element %}
{% from "sampling/filters.wgsl" import cubic_weight, linear_weight %}
{% set axes = range(2, x.rank) %}
  var source = at;
  var point = at;
{% for axis in axes %}
  point[{{ axis - 1 }}] = at[{{ axis }}];
{% endfor %}
{% for axis in axes %}
  point[{{ x.rank - 1 }}] = {{ x.rank - 1 - axis }}u;
  let along{{ axis }} = {{ points.read("point") }} + 1.0;
  let extent{{ axis }} = f32({{ x.extent(axis) }});
  var position{{ axis }} = {{ ("along%d * 0.5 * (extent%d - 1.0)" if align_corners else "(along%d * extent%d - 1.0) * 0.5") % (axis, axis) }};
  // Far outside, and for a NaN, any position is as good as another.
  position{{ axis }} = select(clamp(position{{ axis }}, -1e9, 1e9), -1e9, is_nan_f32(position{{ axis }}));
{% endfor %}
{% if taps == 1 %}
{% for axis in axes %}
  source[{{ axis }}] = {{ out.name }}_pixel(round_f32(position{{ axis }}), {{ x.extent(axis) }});
  if source[{{ axis }}] >= {{ x.extent(axis) }} { return {{ out.type }}(); }
{% endfor %}
  return {{ x.read("source") }};
{% else %}
  var sum = 0.0;
  let weight = 1.0;
{% for axis in axes %}
  for (var step = {{ 1 - taps // 2 }}; step <= {{ taps // 2 }}; step++) {
    let whole = floor(position{{ axis }});
    source[{{ axis }}] = {{ out.name }}_pixel(whole + f32(step), {{ x.extent(axis) }});
    if source[{{ axis }}] >= {{ x.extent(axis) }} { continue; }
    let gap = abs(f32(step) - fract(position{{ axis }}));
    let weight = weight * {{ cubic_weight("gap", "-0.75") if taps == 4 else linear_weight("gap") }};
{% endfor %}
    sum += weight * {{ x.read("source") }};
  {{ "}" * axes | length }}
  return sum;
{% endif %}
{% endblock %}
