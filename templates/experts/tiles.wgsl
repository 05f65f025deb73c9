{% extends "base/kernel.wgsl" %}
{# A tile of one expert's rows times as many of its columns as there are threads. A thread stages
   one column, and then sums some rows by eight columns in named vectors. Both strips are staged as
   [k / 4][row or column], so that neighbouring threads touch neighbouring memory. #}
{% set across, own_rows = threads // 8, height // 8 %}
{% block globals %}
{% from "experts/operands.wgsl" import readers with context %}
{{ readers() }}
var<workgroup> a_stage: array<vec4<f32>, {{ height * depth // 4 }}>;
var<workgroup> b_stage: array<vec4<f32>, {{ threads * depth // 4 }}>;
{% endblock %}
{% block body %}
{% from "experts/operands.wgsl" import load_chunk with context %}
{% set strips = (n + threads - 1) // threads %}
  let tile = {{ tiles.at("group / %du" % strips, "0u") }};
  let expert = tile.x;
  if tile.z == 0u { return; }
  let left = group % {{ strips }}u * {{ threads }}u;
  let staged_column = min(left + thread, {{ n - 1 }}u);
  let staged_row = {{ order.at("tile.y + min(thread %% %du, tile.z - 1u)" % height) }} / {{ sharing }};
  let own_column = thread % {{ across }}u;
  let own_row = thread / {{ across }}u * {{ own_rows }}u;
{% for i in range(own_rows) %}
  var sum{{ i }}_0 = vec4<f32>(); var sum{{ i }}_1 = vec4<f32>();
{% endfor %}

  for (var stage = 0u; stage < {{ (k + depth - 1) // depth }}u; stage++) {
{% for i in range((height * depth // 4 + threads - 1) // threads) %}
    {{ "if thread < %du " % (height * depth // 4) if height * depth // 4 < threads else "" }}{ a_stage[thread + {{ i * threads }}u] = a_quad(staged_row, stage * {{ depth }}u + (thread + {{ i * threads }}u) / {{ height }}u * 4u); }
{% endfor %}
{% for chunk in range(depth // per_chunk) %}
{{ load_chunk("b%d" % chunk, "staged_column", "stage * %du + %du" % (depth // per_chunk, chunk)) }}{% for quad in range(per_chunk // 4) %}
    b_stage[thread + {{ (chunk * per_chunk // 4 + quad) * threads }}u] = b{{ chunk }}_{{ quad }} * b{{ chunk }}_scale;
{% endfor %}
{% endfor %}
    workgroupBarrier();
    // Most experts end in a tile that is not full. Threads with no row there leave the work out.
    if own_row < tile.z {
      for (var quad = 0u; quad < {{ depth // 4 }}u; quad++) {
{% for j in range(2) %}
        let right{{ j }} = transpose(mat4x4({% for c in range(4) %}b_stage[quad * {{ threads }}u + own_column + {{ (4 * j + c) * across }}u]{{ "" if loop.last else ", " }}{% endfor %}));
{% endfor %}
{% for i in range(own_rows) %}
        let a{{ i }} = a_stage[quad * {{ height }}u + own_row + {{ i }}u];
{% for j in range(2) %}
        sum{{ i }}_{{ j }} = sum{{ i }}_{{ j }}{% for lane in "xyzw" %} + a{{ i }}.{{ lane }} * right{{ j }}[{{ loop.index0 }}]{% endfor %};
{% endfor %}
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
