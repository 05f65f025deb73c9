{% extends "base/per_thread.wgsl" %}
{# Merges the slices of the keys, each rescaled to the highest of their maxima. #}
{% block globals %}
{% from "attention/attention_parts.wgsl" import finishing with context %}
{{ finishing() }}
{% endblock %}
{% block work %}
{% set quads = (depths[1] + 3) // 4 %}
  let row = index / {{ quads }}u;
  let quad = index % {{ quads }}u;
  var peak = FLOOR;
  for (var slice = 0u; slice < {{ slices }}; slice++) {
    peak = max(peak, {{ partial.at("row", "slice", "%du" % (4 * quads)) }}.x);
  }
  var total = 0.0;
  var weighted = vec4<f32>();
  for (var slice = 0u; slice < {{ slices }}; slice++) {
    let statistics = {{ partial.at("row", "slice", "%du" % (4 * quads)) }};
    let rescale = exp_nonpositive_f32(statistics.x - peak);
    total += rescale * statistics.y;
    weighted += rescale * {{ partial.at("row", "slice", "quad * 4u") }};
  }
  let position = row / {{ y.extent(2) }};
  finish(position / {{ y.extent(1) }}, row % {{ y.extent(2) }}, position % {{ y.extent(1) }}, quad, weighted, peak, total);
{% endblock %}
