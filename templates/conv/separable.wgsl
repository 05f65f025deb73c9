{% extends "base/kernel.wgsl" %}
{# A workgroup takes `height` pixels through a depthwise convolution and the pointwise ones after
   it, or with no `kernel` through products alone. Each leaves all channels of those pixels in
   workgroup memory, for the next. In a product, a thread makes four channels of four pixels. The
   columns of a single product may be cut into `parts`, each for a workgroup of its own. #}
{% block globals %}
var<workgroup> held: array<vec4<f32>, {{ vectors }}>;
{% set rank = kernel | length %}
{% if rank %}

fn depthwise(pixel: u32, channel: u32) -> vec4<f32> {
  var rest = pixel;
{% for axis in range(rank - 1, -1, -1) %}
  let start{{ axis }} = i32(rest % {{ outputs[axis] }} * {{ strides[axis] }}u) - {{ before[axis] }};
  rest /= {{ outputs[axis] }};
{% endfor %}
  var sum = vec4<f32>();
{% set positions, inside = [], [] %}
{% for axis in range(rank) %}
  for (var tap{{ axis }} = 0u; tap{{ axis }} < {{ kernel[axis] }}u; tap{{ axis }}++) {
  let position{{ axis }} = u32(start{{ axis }} + i32(tap{{ axis }} * {{ dilations[axis] }}u));
  let taps{{ axis }} = {{ "taps%d * %du + " % (axis - 1, kernel[axis]) if axis else "" }}tap{{ axis }};
{% set _ = positions.append("min(position%d, %s - 1u)" % (axis, x.extent(axis + 1))), inside.append("(position%d < %s)" % (axis, x.extent(axis + 1))) %}
{% endfor %}
    // Reading without a branch lets the loads of all taps overlap.
    let value = {{ x.at("rest", *(positions + ["channel"])) }};
    sum += select(vec4<f32>(), value, {{ inside | join(" & ") }}) * {{ w.at("taps%d" % (rank - 1), "0u", "channel") }};
  {{ "}" * rank }}
  return sum;
}
{% endif %}
{% for stage in stages %}

fn finish{{ loop.index }}(first: u32, row: u32, quad: u32, sum: vec4<f32>) {
  if first + row >= {{ rows }} { return; }
  {{ "" if loop.last else "held[%du + row * %du + quad] = " % (stage.target, stage.columns + 1) }}{{ ys[loop.index].write("first + row", "quad * 4u", "sum") }};
}
{% endfor %}
{% endblock %}
{% block body %}
{# Spreads `count` items over the threads. #}
{% macro each_item(count) %}
  for (var turn = 0u; turn < {{ (count + threads - 1) // threads }}u; turn++) {
    let item = thread + turn * {{ threads }}u;
{% if count % threads %}
    if item >= {{ count }}u { break; }
{% endif %}
{{ caller() }}  }
{% endmacro %}
{% set down = height // 4 %}
  let first = group / {{ parts }}u * {{ height }}u;
  let first_quad = group % {{ parts }}u * {{ stages[-1].columns }}u;
{% set quads = stages[0].depth %}
{% call each_item(height * quads) %}
    let row = item / {{ quads }}u;
    let quad = item % {{ quads }}u;
    if first + row >= {{ rows }} { break; }
    held[row * {{ quads + 1 }}u + quad] = {{ ys[0].write("first + row", "quad * 4u", "depthwise(first + row, quad * 4u)") if kernel else x.at("0u", "first + row", "quad * 4u") }};
{% endcall %}
{% for stage in stages %}
{% set number, w, items = loop.index, weights[loop.index0], down * stage.columns %}
{% macro multiply(team) %}
    for (var step = 0u; step < {{ (stage.depth + stage.teams - 1) // stage.teams }}u; step++) {
      let k = step * {{ stage.teams }}u + {{ team }};
{% set ragged = stage.depth % stage.teams %}
{% if ragged %}
      if k >= {{ stage.depth }}u { break; }
{% endif %}
{% for lane in "xyzw" %}
      let w{{ lane }} = {{ w.at("0u", "k * 4u + %du" % loop.index0, "(first_quad + quad) * 4u") }};
{% endfor %}
{% for i in range(4) %}
      let a{{ i }} = held[{{ stage.source + i * down * (stage.depth + 1) }}u + row * {{ stage.depth + 1 }}u + k];
     {%+ for lane in "xyzw" %} sum{{ i }} += a{{ i }}.{{ lane }} * w{{ lane }};{% endfor +%}
{% endfor %}
    }
{% endmacro %}

  workgroupBarrier();
{# Sums have names: on NVIDIA, an array declared in a loop is not zeroed for the next turn. #}
{% if stage.teams == 1 %}
{% call each_item(items) %}
    let row = item / {{ stage.columns }}u;
    let quad = item % {{ stage.columns }}u;
   {%+ for i in range(4) %} var sum{{ i }} = vec4<f32>();{% endfor +%}
{{ multiply("0u") -}}
{% for i in range(4) %}
    finish{{ number }}(first, row + {{ i * down }}u, first_quad + quad, sum{{ i }});
{% endfor %}
{% endcall %}
{% else %}
  {
    let team = thread / {{ items }}u;
    let row = thread % {{ items }}u / {{ stage.columns }}u;
    let quad = thread % {{ stage.columns }}u;
   {%+ for i in range(4) %} var sum{{ i }} = vec4<f32>();{% endfor +%}
    if team < {{ stage.teams }}u {
{{ multiply("team") }}    }
    workgroupBarrier();
    if team < {{ stage.teams }}u {
{% for i in range(4) %}
      held[team * {{ 4 * items }}u + thread % {{ items }}u + {{ i * items }}u] = sum{{ i }};
{% endfor %}
    }
  }
  workgroupBarrier();
{% call each_item(4 * items) %}
    var sum = held[item];
    for (var team = 1u; team < {{ stage.teams }}u; team++) { sum += held[team * {{ 4 * items }}u + item]; }
    finish{{ number }}(first, item / {{ stage.columns }}u, first_quad + item % {{ stage.columns }}u, sum);
{% endcall %}
{% endif %}
{% endfor %}
{% endblock %}
