{% extends "base/kernel.wgsl" %}
{# The statistics of some columns of `x` over a slice of its places, in one reading. Sums are taken
   from the slice's first value, so that a large mean cancels nothing. #}
{% set down = threads // across %}
{% block globals %}
var<workgroup> all_sums: array<{{ x.type }}, {{ threads }}>;
var<workgroup> all_squares: array<{{ x.type }}, {{ threads }}>;
{% endblock %}
{% block body %}
  let parts = ({{ x.extent(2) }} / {{ x.lanes }}u + {{ across - 1 }}u) / {{ across }}u;
  let slice = group / parts % {{ partial.extent(1) }};
  let batch = group / parts / {{ partial.extent(1) }};
  let own = (group % parts * {{ across }}u + thread % {{ across }}u) * {{ x.lanes }}u;
  let column = min(own, {{ x.extent(2) }} - {{ x.lanes }}u);
  let level = thread / {{ across }}u;
  let start = slice * {{ span }};
  let end = min(start + {{ span }}, {{ x.extent(1) }});
  let pivot = {{ x.at("batch", "start", "column") }};
  var sum = {{ x.type }}();
  var squares = {{ x.type }}();
  // Four places a turn, so that their loads overlap.
  for (var place = select(end, start + level, level < {{ down }}u); place < end; place += {{ 4 * down }}u) {
{% for i in range(4) %}
    let value{{ i }} = {{ x.at("batch", "min(place + %du, end - 1u)" % (i * down), "column") }};
{% endfor %}
{% for i in range(4) %}
    let distance{{ i }} = select({{ x.type }}(), value{{ i }} - pivot, place + {{ i * down }}u < end);
    sum += distance{{ i }};
    squares += distance{{ i }} * distance{{ i }};
{% endfor %}
  }
  for (var left = {{ down }}u; left > 1u; left = (left + 1u) / 2u) {
    all_sums[thread] = sum;
    all_squares[thread] = squares;
    workgroupBarrier();
    if level < left / 2u {
      sum += all_sums[thread + (left + 1u) / 2u * {{ across }}u];
      squares += all_squares[thread + (left + 1u) / 2u * {{ across }}u];
    }
    workgroupBarrier();
  }
  if level > 0u || own != column { return; }
  let shift = sum / f32(end - start);
  {{ partial.write("batch", "slice", "0u", "column", "pivot + shift") }};
  {{ partial.write("batch", "slice", "1u", "column", "squares - shift * sum") }};
{% endblock %}
