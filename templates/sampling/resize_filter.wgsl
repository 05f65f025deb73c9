{% extends "sampling/resize.wgsl" %}
{# A weighted sum over one loop of taps for each axis. Taps past an edge repeat the edge. Against
   aliasing, the filter is widened by as much as the axis shrinks. #}
{% block sample %}
{% from "sampling/filters.wgsl" import cubic_weight, linear_weight %}
{% set radius = 2 if cubic else 1 %}
  var sum = {{ x.type }}();
  var weights = 0.0;
  let weight = 1.0;
{% for axis in axes %}
{% set sharpness = "min(%s, 1.0)" % scales[loop.index0] %}
{% set reach = "i32(ceil(%d.0 / %s))" % (radius, sharpness) if antialias else radius %}
  for (var step = 1 - {{ reach }}; step <= {{ reach }}; step++) {
    let tap = floor(position{{ axis }}) + f32(step);
{% if exclude_outside and (cubic or antialias) %}
    if tap < 0.0 || tap > last{{ axis }} { continue; }
{% endif %}
    let gap = abs(tap - position{{ axis }}){{ " * " ~ sharpness if antialias else "" }};
    let weight = weight * {{ cubic_weight("gap", coefficient) if cubic else linear_weight("gap") }};
    source[{{ axis }}] = min(u32(max(tap, 0.0)), {{ x.extent(axis) }} - 1u);
{% endfor %}
    sum += weight * {{ x.read("source") }};
    weights += weight;
  {{ "}" * axes | length }}
  return {{ x.by_lane("div_f32(sum#, weights)") if antialias or (exclude_outside and cubic) else "sum" }};
{% endblock %}
