{% extends "base/per_element.wgsl" %}
{# The largest pixel in one bin of a region, or zero if the bin lies outside the image. #}
{% block globals %}
// The region's edge as a pixel. Halves round away from zero.
fn {{ out.name }}_edge(region: u32, column: u32) -> f32 {
  let edge = {{ rois.at("region", "column") }} * {{ scale }};
  return trunc(edge) + trunc(2.0 * (edge - trunc(edge)));
}

{% endblock %}
{% block element %}
  let image = u32(f32_to_i32({{ rois.at("at[0]", "0u") }}));
  if image >= {{ x.extent(0) }} {
    {{ no_such_image }};
    return 0.0;
  }
{% for axis, column in ((2, 2), (3, 1)) %}
  let start{{ axis }} = {{ out.name }}_edge(at[0], {{ column }}u);
  let size{{ axis }} = max({{ out.name }}_edge(at[0], {{ column + 2 }}u) - start{{ axis }} + 1.0, 1.0);
  let bin{{ axis }} = div_f32(size{{ axis }}, f32({{ out.extent(axis) }}));
  let first{{ axis }} = u32(max(floor(f32(at[{{ axis }}]) * bin{{ axis }}) + start{{ axis }}, 0.0));
  let end{{ axis }} = min(u32(max(ceil(f32(at[{{ axis }}] + 1u) * bin{{ axis }}) + start{{ axis }}, 0.0)), {{ x.extent(axis) }});
  if first{{ axis }} >= end{{ axis }} { return 0.0; }
{% endfor %}
  var best = lowest_f32();
  for (var row = first2; row < end2; row++) {
    for (var column = first3; column < end3; column++) {
      best = max_f32(best, {{ x.at("image", "at[1]", "row", "column") }});
    }
  }
  return best;
{% endblock %}
