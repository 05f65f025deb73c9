{% extends "base/kernel.wgsl" %}
{# One row times block-quantised weights. A team of threads shares K for four columns. A member
   loads a chunk of each column, which is a word or four of one block, and unpacks it in registers.
   With `gain`, the row is normalised first: see passes/rules/prenorm.py. With `twin`, it meets a second
   matrix: see passes/groups.py. #}
{% block globals %}
{% if team > 1 %}
var<workgroup> sums: array<vec4<f32>, {{ threads }}>;
{% if twin %}
var<workgroup> twin_sums: array<vec4<f32>, {{ threads }}>;
{% endif %}
{% if gain %}
var<workgroup> all_squares: array<f32, {{ threads }}>;
{% endif %}
{% endif %}
{% endblock %}
{% block body %}
{% set quads = threads // team %}
{% set per_word = 32 // bits %}
{% set per_chunk = per_word * words.lanes %}
{# Each matrix: the prefix of its variables, its words, scales and zeros. #}
{% set matrices = [("", words, scales, zeros)] + ([("twin_",) + twin[:3]] if twin else []) %}
{% macro of_columns(operand, place) -%}
  vec4({% for j in range(4) %}{{ operand.at("columns[%d]" % j, place) }}{{ "" if loop.last else ", " }}{% endfor %})
{%- endmacro %}
  let tiles = ({{ n }} + {{ quads * 4 - 1 }}u) / {{ quads * 4 }}u;
  let row = group / tiles;
  let member = thread / {{ quads }}u;
  let quad = thread % {{ quads }}u;
  let column = (group % tiles * {{ quads }}u + quad) * 4u;
  let columns = min(column + vec4(0u, 1u, 2u, 3u), vec4({{ n }} - 1u));

  var sum = vec4<f32>();{{ " var twin_sum = vec4<f32>();" if twin else "" }}
{% if gain %}
  var squares = 0.0;
{% endif %}
  for (var turn = 0u; turn < {{ (chunks + team - 1) // team }}u; turn++) {
    let chunk = turn * {{ team }}u + member;
{% if chunks % team %}
    if chunk >= {{ chunks }}u { break; }
{% endif %}
    let block = chunk / {{ block_size // per_chunk }}u;
{% for own, words, scales, zeros in matrices %}
{% for j in range(4) %}
    var {{ own }}chunk{{ j }} = {{ words.at("columns[%d]" % j, "chunk * %du" % words.lanes) }};
{% endfor %}
    let {{ own }}scale = {{ of_columns(scales, "block") }};
    let {{ own }}zero = {{ "vec4<f32>(%s)" % zeros if zeros is number else of_columns(zeros, "block") }};
    var {{ own }}part = vec4<f32>();
{% endfor %}
    for (var word = 0u; word < {{ words.lanes }}u; word++) {
      let first = chunk * {{ per_chunk }}u + word * {{ per_word }}u;
{% for own, _, _, _ in matrices %}
      let {{ own }}low = vec4({% for j in range(4) %}{{ own }}chunk{{ j }}{{ ".x" if words.lanes == 4 else "" }}{{ "" if loop.last else ", " }}{% endfor %});
{% if words.lanes == 4 %}
     {%+ for j in range(4) %} {{ own }}chunk{{ j }} = {{ own }}chunk{{ j }}.yzwx;{% endfor +%}
{% endif %}
      let {{ own }}high = {{ own }}low >> vec4(16u);
{% endfor %}
{% for i in range(per_word // 4) %}
{% set at = "first + %du" % (i * 4) %}
{% set inside = "min(%s, %s - 4u)" % (at, k) if ragged else at %}
{% set value = a.at("0u", "row", inside) %}
      let {{ "raw" if gain else "a" }}{{ i }} = {{ "select(vec4<f32>(), %s, %s < %s)" % (value, at, k) if ragged else value }};
{% if gain %}
      let a{{ i }} = raw{{ i }} * {{ gain.at("0u", "row", inside) }};
      squares += dot(raw{{ i }}, raw{{ i }});
{% endif %}
{% endfor %}
      // Under the exponent that gives its lowest bit the value one, a code is a float as it lies.
{% for own, _, _, _ in matrices %}
{% for i in range(per_word) %}
{% set shift = i * bits % 16 %}
{% set raised = "bitcast<vec4<f32>>((%s & vec4(0x%xu)) | vec4(0x%xu))" % (own ~ ("low" if i * bits < 16 else "high"), (2 ** bits - 1) * 2 ** shift, (150 - shift) * 2 ** 23) %}
      {{ own }}part += a{{ i // 4 }}.{{ "xyzw"[i % 4] }} * ({{ raised }} - {{ ("(%d.0 + %szero)" if whole_zeros else "%d.0 - %szero") % (2 ** (23 - shift), own) }});
{% endfor %}
{% endfor %}
    }
    sum += part * scale;{{ " twin_sum += twin_part * twin_scale;" if twin else "" }}
  }

{% from "matmul/product_rows.wgsl" import add_team with context %}
{% call add_team(quads) %}
    for (var i = 0u; i < {{ k }}; i++) {
      let value = {{ a.at("0u", "row", "i / 4u * 4u") }}[i % 4u] * factor * {{ gain.at("0u", "row", "i / 4u * 4u") }}[i % 4u];
      let block = i / {{ block_size }}u;
{% for own, words, scales, zeros in matrices %}
{% set lane = "[i / %du %% 4u]" % per_word if words.lanes == 4 else "" %}
      let {{ own }}codes = vec4({% for j in range(4) %}{{ words.at("columns[%d]" % j, "i / %du * %du" % (per_chunk, words.lanes)) }}{{ lane }}{{ "" if loop.last else ", " }}{% endfor %});
      {{ own }}sum += value * {{ of_columns(scales, "block") }} * (vec4<f32>(extractBits({{ own }}codes, i % {{ per_word }}u * {{ bits }}u, {{ bits }}u)) - {{ zeros if zeros is number else of_columns(zeros, "block") }});
{% endfor %}
    }
{% endcall +%}
  if column >= {{ n }} { return; }
{% if twin %}
  {{ twin[3].write("0u", "row", "column", "twin_sum", given=y.write("0u", "row", "column", "sum")) }};
{% elif y.lanes == 4 %}
  {{ y.write("0u", "row", "column", "sum") }};
{% else %}
  for (var i = 0u; i < min(4u, {{ n }} - column); i++) {
    {{ y.write("0u", "row", "column + i", "sum[i]") }};
  }
{% endif %}
{% endblock %}
