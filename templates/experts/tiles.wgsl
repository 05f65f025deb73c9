{% extends "base/kernel.wgsl" %}
{# A tile of one expert's rows times as many of its columns as there are threads. A thread stages
   one column, and then sums some rows by eight columns in named vectors. Both strips are staged as
   [k / 4][row or column], so that neighbouring threads touch neighbouring memory. The next
   strips are fetched while these are multiplied. #}
{% set across, own_rows = threads // 8, height // 8 %}
{% block globals %}
{% from "experts/operands.wgsl" import readers with context %}
{{ readers() }}
// A gap after each thread's rows keeps a pair of threads out of the same memory bank.
var<workgroup> a_stage: array<vec4<f32>, {{ (height + 8) * depth // 4 }}>;
var<workgroup> b_stage: array<vec4<f32>, {{ threads * depth // 4 }}>;
{% endblock %}
{% block body %}
{% from "experts/operands.wgsl" import unpack_chunk with context %}
{% set strips = (n + threads - 1) // threads %}
  let tile = {{ tiles.at("group / %du" % strips, "0u") }};
  let expert = tile.x;
  if tile.z == 0u { return; }
  let left = group % {{ strips }}u * {{ threads }}u;
  let staged_column = min(left + thread, {{ n - 1 }}u);
  let staged_row = {{ order.at("tile.y + min(thread %% %du, tile.z - 1u)" % height) }} / {{ sharing }};
  // Threads lie in pairs of rows, for the reason that matmul.wgsl gives.
  let own_column = thread / 2u % {{ across }}u;
  let own_row = (thread / {{ 2 * across }}u * 2u + thread % 2u) * {{ own_rows }}u;
{% for i in range(own_rows) %}
  var sum{{ i }}_0 = vec4<f32>(); var sum{{ i }}_1 = vec4<f32>();
{% endfor %}
{% set a_loads = range((height * depth // 4 + threads - 1) // threads) %}
{% macro fetch(declare, stage) %}
{% for i in a_loads %}
    {{ declare }}a_next{{ i }} = a_quad(staged_row, {{ stage }} * {{ depth }}u + (thread + {{ i * threads }}u) / {{ height }}u * 4u);
{% endfor %}
{% for chunk in range(depth // per_chunk) %}
{% set lane = chunk % words.lanes if words else 0 %}
    {{ declare }}b_next{{ chunk }} = fetch_chunk(expert, staged_column, {{ stage }} * {{ depth // per_chunk }}u + {{ chunk - lane }}u, {{ lane }}u);
{% endfor %}
{% endmacro %}

{{ fetch("var ", "0u") }}  for (var stage = 0u; stage < {{ (k + depth - 1) // depth }}u; stage++) {
{% for i in a_loads %}
    {{ "if thread < %du " % (height * depth // 4) if height * depth // 4 < threads else "" }}{ let at = thread + {{ i * threads }}u; a_stage[at + at / {{ own_rows }}u] = a_next{{ i }}; }
{% endfor %}
{% for chunk in range(depth // per_chunk) %}
{{ unpack_chunk("b%d" % chunk, "b_next%d" % chunk) }}{% for quad in range(per_chunk // 4) %}
    b_stage[thread + {{ (chunk * per_chunk // 4 + quad) * threads }}u] = b{{ chunk }}_{{ quad }} * b{{ chunk }}_scale;
{% endfor %}
{% endfor %}
    workgroupBarrier();
{{ fetch("", "(stage + 1u)") }}    // Most experts end in a tile that is not full. Threads with no row there leave the work out.
    if own_row < tile.z {
      for (var part = 0u; part < {{ depth // 8 }}u; part++) {
{% for step in range(2) %}
      {
        let quad = part * 2u + {{ step }}u;
{% for j in range(2) %}
        let right{{ j }} = transpose(mat4x4({% for c in range(4) %}b_stage[quad * {{ threads }}u + own_column + {{ (4 * j + c) * across }}u]{{ "" if loop.last else ", " }}{% endfor %}));
{% endfor %}
{% for i in range(own_rows) %}
        let a{{ i }} = a_stage[quad * {{ height + 8 }}u + own_row + own_row / {{ own_rows }}u + {{ i }}u];
{% for j in range(2) %}
       {%+ for lane in "xyzw" %} sum{{ i }}_{{ j }} += a{{ i }}.{{ lane }} * right{{ j }}[{{ loop.index0 }}];{% endfor +%}
{% endfor %}
{% endfor %}
      }
{% endfor %}
      }
    }
    workgroupBarrier();
  }

{% for i in range(own_rows) %}
  if own_row + {{ i }}u < tile.z {
    let row = {{ order.at("tile.y + own_row + %du" % i) }};
    for (var c = 0u; c < 8u; c++) {
      finish(row, expert, left + own_column + c * {{ across }}u, select(sum{{ i }}_0, sum{{ i }}_1, c >= 4u)[c % 4u]);
    }
  }
{% endfor %}
{% endblock %}
