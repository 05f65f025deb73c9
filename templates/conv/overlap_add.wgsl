{% extends "base/per_element.wgsl" %}
{# Adds up what the windows over this element hold for it: those for which, along every axis,
   block * stride + tap * dilation is its position. Without dilation only they are visited. #}
{% block element %}
  let part = at[1] / {{ columns.extent(4) }};
  let channel = at[1] - part * {{ columns.extent(4) }};
  var sum = zero_{{ out.kind }}();
  let block = 0u;
  let tap = 0u;
{% for size, stride, dilation in zip(kernel, strides, dilations) %}
{% set i = loop.index0 %}
  let position{{ i }} = i32(at[{{ i + 2 }}]) + {{ before[i] }};
  for (var k = {{ "u32(position%d) %% %du" % (i, stride) if dilation == 1 else "0u" }}; k < {{ size }}u; k += {{ stride if dilation == 1 else 1 }}u) {
    let origin = position{{ i }} - i32(k) * {{ dilation }};
    let nearest = u32(origin) / {{ stride }}u;
    if origin < 0 || nearest >= {{ blocks[i] }}{{ " || origin %% %d != 0" % stride if dilation > 1 else "" }} { continue; }
    let block = block * {{ blocks[i] }} + nearest;
    let tap = tap * {{ size }}u + k;
{% endfor %}
    sum = add_{{ out.kind }}(sum, {{ columns.at("at[0]", "part", "block", "tap", "channel") }});
  {{ "}" * kernel | length }}
  return sum;
{% endblock %}
