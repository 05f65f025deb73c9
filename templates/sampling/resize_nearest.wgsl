{% extends "sampling/resize.wgsl" %}
{% block sample %}
{% for axis in axes %}
{% set nearest = {
  "floor": "floor(P)",
  "ceil": "ceil(P)",
  "round_prefer_floor": "floor(P) + f32(P - floor(P) > 0.5)",
  "round_prefer_ceil": "floor(P) + f32(P - floor(P) >= 0.5)",
  "legacy": "select(floor(P), ceil(P), %s < 1.0)" % scales[loop.index0],
}[rounding] | replace("P", "position%d" % axis) %}
  source[{{ axis }}] = min(u32(max({{ nearest }}, 0.0)), {{ x.extent(axis) }} - 1u);
{% endfor %}
  return {{ x.read("source") }};
{% endblock %}
