{% extends "base/per_thread.wgsl" %}
{# A thread turns the 36 products of a tile into its 16 pixels of one map. #}
{% block globals %}
{% from "conv/winograd.wgsl" import padded_input with context %}
{{ padded_input() }}
fn direct(image: u32, top: u32, left: u32, map: u32) -> f32 {
  var sum = 0.0;
  for (var i = 0u; i < 9u * {{ w.extent(1) }} && !is_nan_f32(sum); i++) {
    let tap = i % 9u;
    sum += padded(image, top + tap / 3u, left + tap % 3u, i / 9u) * {{ w.at("tap", "i / 9u", "map") }};
  }
  return sum;
}

fn finish(image: u32, row: u32, column: u32, map: u32, sum: f32) {
  if row < {{ y.extent(1) }} && column < {{ y.extent(2) }} { {{ y.write("image", "row", "column", "map", "sum") }}; }
}
{% endblock %}
{% block work %}
{% from "conv/winograd.wgsl" import locate with context %}
{{ locate(y.extent(3)) -}}
{% for i in range(36) %}
  let in{{ i // 6 }}_{{ i % 6 }} = {{ products.at("%du" % i, "tile", "channel") }};
{% endfor %}
{{ rendered("conv/winograd_transform.wgsl", matrix=matrix) }}
  // Each product goes into a corner. The transforms would spread an infinity over the tile, as NaN.
  if !is_finite_f32(out0_0 + out0_3 + out3_0 + out3_3) {
    for (var i = 0u; i < 16u; i++) {
      finish(image, top + i / 4u, left + i % 4u, channel, direct(image, top + i / 4u, left + i % 4u, channel));
    }
    return;
  }
{% for i in range(16) %}
  finish(image, top + {{ i // 4 }}u, left + {{ i % 4 }}u, channel, out{{ i // 4 }}_{{ i % 4 }});
{% endfor %}
{% endblock %}
