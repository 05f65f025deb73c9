{% extends "matmul/product.wgsl" %}
{# float16 on the GPU's matrix units, summed in float32. Eight subgroups, two down and four across,
   each keep four by two fragments of the tile. Strips are staged as they are stored, and a flipped
   one is loaded by columns. #}
{% set fm, fn, fk = fragment %}
{% set rows, columns, depth = 8 * fm, 8 * fn, 2 * fk %}
{# Each strip: its name, its rows and quads as stored, and its origin. #}
{% set strips = [
  ("a", depth, rows // 4, "k_next", "tile_row") if a_flipped else ("a", rows, depth // 4, "tile_row", "k_next"),
  ("b", columns, depth // 4, "tile_column", "k_next") if b_flipped else ("b", depth, columns // 4, "k_next", "tile_column"),
] %}
{% set fragment_quads = fm * fn // 4 %}
{% block header %}
enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);
{% endblock %}
{% block memory %}
// Rows are padded by two vectors against bank conflicts.
{% for name, height, quads, _, _ in strips %}
var<workgroup> {{ name }}_stage: array<vec4<f16>, {{ height * (quads + 2) }}>;
{% endfor %}
var<workgroup> results: array<Quad, {{ 8 * fragment_quads }}>;
{% endblock %}
{% block builtins %}
  @builtin(subgroup_id) subgroup: u32,
{% endblock %}
{% block body %}
{% macro each_quad() %}
{% for name, height, quads, top, left in strips %}
{% for i in range(height * quads // threads) %}
{% set at = "(thread + %du)" % (i * threads) %}
    {{ caller(name, name ~ "_next" ~ i, "%s / %du" % (at, quads), "%s %% %du" % (at, quads), quads, top, left) }}
{% endfor %}
{% endfor %}
{% endmacro %}
{% macro fetch() %}
{% call(name, held, row, quad, quads, top, left) each_quad() %}{{ held }} = vec4<f16>({{ name }}_quad(batch, {{ top }} + {{ row }}, {{ left }} + {{ quad }} * 4u));{% endcall %}
{% endmacro %}
{% macro load(strip, type, flipped, row, column) -%}
{% set pitch = strip[2] + 2 %}
subgroupMatrixLoad<{{ type }}, {{ "col_major" if flipped else "row_major" }}>(&{{ strip[0] }}_stage, ({{ column if flipped else row }}) * {{ pitch }}u + ({{ row if flipped else column }}) / 4u, {{ pitch }}u)
{%- endmacro %}
  let tiles_across = ({{ n }} + {{ columns - 1 }}u) / {{ columns }}u;
  let tiles_down = ({{ m }} + {{ rows - 1 }}u) / {{ rows }}u;
  let tile_column = group % tiles_across * {{ columns }}u;
  let tile_row = group / tiles_across % tiles_down * {{ rows }}u;
  let batch = group / (tiles_across * tiles_down);
  let own_row = subgroup / 4u % 2u * {{ 4 * fm }}u;
  let own_column = subgroup % 4u * {{ 2 * fn }}u;
{% for i in range(4) %}
 {%+ for j in range(2) %} var sum{{ i }}_{{ j }}: subgroup_matrix_result<f32, {{ fn }}, {{ fm }}>;{% endfor +%}
{% endfor %}
{% call(name, held, row, quad, quads, top, left) each_quad() %}var {{ held }}: vec4<f16>;{% endcall %}
  var k_next = 0u;
  let stages = ({{ k }} + {{ depth - 1 }}u) / {{ depth }}u;
  if stages > 0u {
{{ fetch() }}  }
  for (var done = 0u; done < stages; done++) {
{% call(name, held, row, quad, quads, top, left) each_quad() %}{{ name }}_stage[{{ row }} * {{ quads + 2 }}u + {{ quad }}] = {{ held }};{% endcall %}
    workgroupBarrier();
    k_next += {{ depth }}u;
    if k_next < {{ k }} {
{{ fetch() }}    }
{% for step in range(2) %}
    {
{% for j in range(2) %}
      let b{{ j }} = {{ load(strips[1], "subgroup_matrix_right<f16, %d, %d>" % (fn, fk), b_flipped, "%du" % (step * fk), "own_column + %du" % (j * fn)) }};
{% endfor %}
{% for i in range(4) %}
      let a{{ i }} = {{ load(strips[0], "subgroup_matrix_left<f16, %d, %d>" % (fk, fm), a_flipped, "own_row + %du" % (i * fm), "%du" % (step * fk)) }};
{% for j in range(2) %}
      sum{{ i }}_{{ j }} = subgroupMatrixMultiplyAccumulate(a{{ i }}, b{{ j }}, sum{{ i }}_{{ j }});
{% endfor %}
{% endfor %}
    }
{% endfor %}
    workgroupBarrier();
  }

  // A fragment cannot be looked into, so each goes through workgroup memory on its way out.
{% for i in range(4) %}
{% for j in range(2) %}
  subgroupMatrixStore<row_major>(&results, subgroup % 8u * {{ fragment_quads }}u, sum{{ i }}_{{ j }}, {{ fn // 4 }}u);
  workgroupBarrier();
  for (var at = thread; at < {{ 8 * fragment_quads }}u; at += {{ threads }}u) {
    let owner = at / {{ fragment_quads }}u;
    let row = owner / 4u * {{ 4 * fm }}u + {{ i * fm }}u + at % {{ fragment_quads }}u / {{ fn // 4 }}u;
    let column = owner % 4u * {{ 2 * fn }}u + {{ j * fn }}u + at % {{ fn // 4 }}u * 4u;
    finish(0u, batch, tile_row + row, tile_column + column, results[at]);
  }
  workgroupBarrier();
{% endfor %}
{% endfor %}
{% endblock %}
