{% extends "base/kernel.wgsl" %}
{# Each row times its expert's matrix, for a few rows. That is bound by memory: a team of threads
   shares K for four columns, and neighbours in it read neighbouring chunks. #}
{% set quads = threads // team %}
{% block globals %}
{% from "experts/operands.wgsl" import readers with context %}
{{ readers() }}
{% if team > 1 %}
var<workgroup> sums: array<vec4<f32>, {{ threads }}>;
{% endif %}
{% endblock %}
{% block body %}
{% from "experts/operands.wgsl" import unpack_chunk with context %}
{% set strips = (n + 4 * quads - 1) // (4 * quads) %}
  let row = group / {{ strips }}u;
  let left = group % {{ strips }}u * {{ 4 * quads }}u;
  let column = left + thread / {{ team }}u * 4u;
  let columns = min(column + vec4(0u, 1u, 2u, 3u), vec4({{ n - 1 }}u));
  let expert = min({{ chosen.at("row") }}, {{ experts - 1 }}u);
  let source = row / {{ sharing }};

  var sum = vec4<f32>();
  for (var chunk = thread % {{ team }}u; chunk < {{ (k + per_chunk - 1) // per_chunk }}u; chunk += {{ team }}u) {
{% for i in range(per_chunk // 4) %}
    let a{{ i }} = a_quad(source, chunk * {{ per_chunk }}u + {{ 4 * i }}u);
{% endfor %}
{% for j in range(4) %}
{{ unpack_chunk("b%d" % j, "fetch_chunk(expert, columns[%d], chunk, 0u)" % j) }}    sum[{{ j }}] += b{{ j }}_scale * ({% for i in range(per_chunk // 4) %}dot(a{{ i }}, b{{ j }}_{{ i }}){{ "" if loop.last else " + " }}{% endfor %});
{% endfor %}
  }

{% if team > 1 %}
  sums[thread] = sum;
  workgroupBarrier();
  if thread >= {{ 4 * quads }}u { return; }
  var total = 0.0;
  for (var i = 0u; i < {{ team }}u; i++) { total += sums[thread / 4u * {{ team }}u + (i + thread / 4u) % {{ team }}u][thread % 4u]; }
  finish(row, expert, left + thread, total);
{% else %}
  for (var i = 0u; i < 4u; i++) { finish(row, expert, column + i, sum[i]); }
{% endif %}
{% endblock %}
