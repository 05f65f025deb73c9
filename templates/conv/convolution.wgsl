{% extends "matmul/matmul.wgsl" %}
{# Implicit GEMM: a row of A is an output pixel, and a column is a tap and a channel of the group.
   `a` is the input as [batch, ..., group, channel], and the product's batch is the group. #}
{% block a_value %}
{% set rank = kernel | length %}
  var pixel = row;
  var tap = column / {{ a.extent(-1) }};
  var inside = true;
{% set at = [] %}
{% for axis in range(rank - 1, -1, -1) %}
  let position{{ axis }} = u32(i32(pixel % {{ outputs[axis] }} * {{ strides[axis] }}u + tap % {{ kernel[axis] }}u * {{ dilations[axis] }}u) - {{ before[axis] }});
  inside &= position{{ axis }} < {{ a.extent(axis + 1) }};
  pixel /= {{ outputs[axis] }};
  tap /= {{ kernel[axis] }}u;
{% set _ = at.insert(0, "position%d" % axis) %}
{% endfor %}
  if !inside { return {{ a.type }}({% block outside %}{% endblock %}); }
  return {{ a.at("pixel", *(at + ["batch", "column % " ~ a.extent(-1)])) }};
{% endblock %}
