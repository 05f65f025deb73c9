{% extends "base/per_element.wgsl" %}
{# The windows of `x`, which is [batch, ..., group, channel], as [batch, group, ..., tap, channel]. #}
{% block element %}
{% set rank = kernel | length %}
  var source = array(at[0], {{ "0u, " * rank }}at[1], at[{{ rank + 3 }}]);
  var tap = at[{{ rank + 2 }}];
{% for axis in range(rank - 1, -1, -1) %}
  source[{{ axis + 1 }}] = u32(i32(at[{{ axis + 2 }}] * {{ strides[axis] }}u + tap % {{ kernel[axis] }}u * {{ dilations[axis] }}u) - {{ before[axis] }});
  if source[{{ axis + 1 }}] >= {{ x.extent(axis + 1) }} { return {{ x.type }}(); }
  tap /= {{ kernel[axis] }}u;
{% endfor %}
  return {{ x.read("source") }};
{% endblock %}
