{% extends "base/per_thread.wgsl" %}
{# Convolution with few maps a group, depthwise above all. A thread makes a run of neighbouring
   pixels along the last axis, and reads each input that their windows share once. If it
   `mixes`, it takes four channels at a time to that many maps. #}
{% block work %}
{% set last = (kernel | length) - 1 %}
{% set taps, stride, dilation = kernel[last], strides[last], dilations[last] %}
  var rest = index;
  let threads_across = ({{ y.extent(-1) }} + {{ x.lanes - 1 }}u) / {{ x.lanes }}u;
  let map = rest % threads_across * {{ x.lanes }}u;
  rest /= threads_across;
  let first = rest % {{ runs }} * {{ run }}u;
  rest /= {{ runs }};
{% set outer, sources = [], [] %}
{% for axis in range(last - 1, -1, -1) %}
  let out{{ axis }} = rest % {{ outputs[axis] }};
  rest /= {{ outputs[axis] }};
{% set _ = outer.insert(0, "out%d" % axis), sources.insert(0, "position%d" % axis) %}
{% endfor %}
  let start = i32(first * {{ stride }}u) - {{ before[last] }};
 {%+ for i in range(run) %} var sum{{ i }} = {{ x.type }}();{% endfor +%}
{% for axis in range(last) %}
  for (var tap{{ axis }} = 0u; tap{{ axis }} < {{ kernel[axis] }}u; tap{{ axis }}++) {
  let position{{ axis }} = u32(i32(out{{ axis }} * {{ strides[axis] }}u + tap{{ axis }} * {{ dilations[axis] }}u) - {{ before[axis] }});
  if position{{ axis }} >= {{ x.extent(axis + 1) }} { continue; }
  let taps{{ axis }} = ({{ "taps%d + " % (axis - 1) if axis else "" }}tap{{ axis }}) * {{ kernel[axis + 1] }}u;
{% endfor %}
{% set row = "taps%d + " % (last - 1) if last else "" %}
{% macro fetch(name, offset) %}
    var {{ name }} = {{ x.type }}();
    if u32(start + {{ offset }}) < {{ x.extent(last + 1) }} { {{ name }} = {{ x.at("rest", *(sources + ["u32(start + %s)" % offset, "channel"])) }}; }
{% endmacro %}
{% set step = 4 if mixes else 1 %}
{# Adds what one tap makes of each of `values` to the sums. #}
{% macro weigh(tap, values) %}
{% for lane in "xyzw"[:step] %}
{% set own = "own + %du" % loop.index0 if mixes else "own" %}
    {
{% if mixes and w.lanes == 1 %}
      let weight = {{ x.type }}({% for j in range(4) %}{{ w.at(tap, own, "min(map + %du, %s - 1u)" % (j, w.extent(2))) if j < mixes else "0" }}{{ "" if loop.last else ", " }}{% endfor %});
{% else %}
      let weight = {{ w.at(tap, own, "map") }};
{% endif %}
     {%+ for value in values %} sum{{ loop.index0 }} += {{ value }}{{ "." ~ lane if mixes else "" }} * weight;{% endfor +%}
    }
{% endfor %}
{% endmacro %}
{% if deep %}
  // Summed in blocks, many channels lose less to rounding.
  for (var block = 0u; block < {{ w.extent(1) }}; block += 16u) {
 {%+ for i in range(run) %} let earlier{{ i }} = sum{{ i }}; sum{{ i }} = {{ x.type }}();{% endfor +%}
  for (var own = block; own < min(block + 16u, {{ w.extent(1) }}); own += {{ step }}u) {
{% else %}
  for (var own = 0u; own < {{ w.extent(1) }}; own += {{ step }}u) {
{% endif %}
    let channel = map / {{ maps_per_group }} * {{ w.extent(1) }} + own;
{% if run > 1 %}
{% for offset in range((run - 1) * stride + taps) %}
{{ fetch("x%d" % offset, offset) -}}
{% endfor %}
{% for tap in range(taps) %}
{% set values = [] %}
{% for i in range(run) %}{% set _ = values.append("x%d" % (i * stride + tap)) %}{% endfor %}
{{ weigh(row ~ tap ~ "u", values) -}}
{% endfor %}
{% else %}
    for (var tap = 0u; tap < {{ taps }}u; tap++) {
{{ fetch("value", "i32(tap * %du)" % dilation) }}{{ weigh(row ~ "tap", ["value"]) }}    }
{% endif %}
  }
{% if deep %}
 {%+ for i in range(run) %} sum{{ i }} += earlier{{ i }};{% endfor +%}
  }
{% endif %}
  {{ "}" * last }}
{% for i in range(run) %}
{% if mixes and y.lanes == 1 %}
  for (var j = 0u; j < min(4u, {{ y.extent(-1) }} - map) && first + {{ i }}u < {{ outputs[last] }}; j++) {
    {{ y.write("rest", *(outer + ["first + %du" % i, "map + j", "sum%d[j]" % i])) }};
  }
{% else %}
  if first + {{ i }}u < {{ outputs[last] }} { {{ y.write("rest", *(outer + ["first + %du" % i, "map", "sum%d" % i])) }}; }
{% endif %}
{% endfor %}
{% endblock %}
