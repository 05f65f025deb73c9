{% extends "base/kernel.wgsl" %}
{# A tile of the product of rows rounded to bytes with 4-bit weights, four multiplications an
   instruction. Each block of 32 is summed exactly, and then meets its two scales. As in
   matmul.wgsl, the next blocks are fetched into registers while the staged ones are multiplied. #}
{% set blocks = tile.depth // 32 %}
{% set across, down = tile.columns // tile.thread_columns, tile.rows // tile.thread_rows %}
{% set quads = tile.columns // 4 %}
{% block globals %}
// Each as [block][half][row], and the weights' rows as [column % 4][column / 4].
var<workgroup> a_stage: array<vec4<u32>, {{ 2 * blocks * (tile.rows + 1) }}>;
var<workgroup> b_stage: array<vec4<u32>, {{ 2 * blocks * (tile.columns + 1) }}>;
var<workgroup> a_scales: array<f32, {{ blocks * tile.rows }}>;
var<workgroup> b_scales: array<f32, {{ blocks * tile.columns }}>;

// The 16 codes in two words as signed bytes, less the zero point that `zeros` has in each byte.
fn widened(words: vec2<u32>, zeros: u32) -> vec4<u32> {
  let codes = (words.xxyy >> vec4(0u, 4u, 0u, 4u)) & vec4(0x0f0f0f0fu);
  return (codes + (0x80808080u - zeros)) ^ vec4(0x80808080u);
}

// Added to the bits of 1.5 * 2^23, a small integer is a float as it lies.
fn block_dot(a0: vec4<u32>, a1: vec4<u32>, b0: vec4<u32>, b1: vec4<u32>) -> f32 {
  var sum = 0x4b400000;
{% for half in range(2) %}
 {%+ for lane in "xyzw" %} sum += dot4I8Packed(a{{ half }}.{{ lane }}, b{{ half }}.{{ lane }});{% endfor +%}
{% endfor %}
  return bitcast<f32>(sum) - 12582912.0;
}

fn finish(row: u32, column: u32, sum: vec4<f32>) {
  if row < {{ m }} && column < {{ n }} { {{ y.write("0u", "row", "column", "sum") }}; }
}
{% endblock %}
{% block body %}
{% macro each_piece(name, rows) %}
{% for i in range((rows * blocks + threads - 1) // threads) %}
    {{ "if thread < %du " % (rows * blocks - i * threads) if (i + 1) * threads > rows * blocks else "" }}{
      let line = (thread + {{ i * threads }}u) / {{ blocks }}u;
      let block = (thread + {{ i * threads }}u) % {{ blocks }}u;
{{ caller(name ~ i) }}    }
{% endfor %}
{% endmacro %}
{% macro fetch(first) %}
{% call(held) each_piece("a", tile.rows) %}
      let row = min(tile_row + line, {{ m }} - 1u);
      {{ held }}_low = {{ codes.at("row", "(%s + block) * 8u" % first) }};
      {{ held }}_high = {{ codes.at("row", "(%s + block) * 8u + 4u" % first) }};
      {{ held }}_scale = {{ steps.at("row", "%s + block" % first) }};
{% endcall %}
{% call(held) each_piece("b", tile.columns) %}
      let column = min(tile_column + line, {{ n }} - 1u);
      let own = ({{ first }} + block) / {{ block_size // 32 }}u;
      {{ held }}_words = {{ words.at("column", "(%s + block) * 4u" % first) }};
      {{ held }}_scale = {{ scales.at("column", "own") }};
{% if zeros %}
      {{ held }}_zero = {{ zeros.at("column", "own") }};
{% endif %}
{% endcall %}
{% endmacro %}
  // Tiles that share their weights run side by side.
  let tiles_down = ({{ m }} + {{ tile.rows - 1 }}u) / {{ tile.rows }}u;
  let tile_row = group % tiles_down * {{ tile.rows }}u;
  let tile_column = group / tiles_down * {{ tile.columns }}u;
  let own_quad = thread / 2u % {{ across }}u;
  let own_row = thread / {{ 2 * across }}u * 2u + thread % 2u;
{% for i in range(tile.thread_rows) %}
 {%+ for j in range(tile.thread_columns // 4) %} var sum{{ i }}_{{ j }} = vec4<f32>();{% endfor +%}
{% endfor %}
{% for i in range((tile.rows * blocks + threads - 1) // threads) %}
  var a{{ i }}_low: vec4<u32>; var a{{ i }}_high: vec4<u32>; var a{{ i }}_scale: f32;
{% endfor %}
{% for i in range((tile.columns * blocks + threads - 1) // threads) %}
  var b{{ i }}_words: vec4<u32>; var b{{ i }}_scale: f32; var b{{ i }}_zero = 8u;
{% endfor %}

{{ fetch("0u") -}}
  for (var done = 0u; done < {{ k }} / 32u; done += {{ blocks }}u) {
{% call(held) each_piece("a", tile.rows) %}
      a_stage[block * {{ 2 * (tile.rows + 1) }}u + line] = {{ held }}_low;
      a_stage[block * {{ 2 * (tile.rows + 1) }}u + {{ tile.rows + 1 }}u + line] = {{ held }}_high;
      a_scales[block * {{ tile.rows }}u + line] = {{ held }}_scale;
{% endcall %}
{% call(held) each_piece("b", tile.columns) %}
      let at = block * {{ 2 * (tile.columns + 1) }}u + line % 4u * {{ quads }}u + line / 4u;
      b_stage[at] = widened({{ held }}_words.xy, {{ held }}_zero * 0x01010101u);
      b_stage[at + {{ tile.columns + 1 }}u] = widened({{ held }}_words.zw, {{ held }}_zero * 0x01010101u);
      b_scales[block * {{ tile.columns }}u + line] = {{ held }}_scale;
{% endcall %}
    workgroupBarrier();
    let next = min(done + {{ blocks }}u, {{ k }} / 32u - {{ blocks }}u);
{{ fetch("next") -}}
    for (var block = 0u; block < {{ blocks }}u; block++) {
      let a_own = block * {{ 2 * (tile.rows + 1) }}u + own_row;
      let b_own = block * {{ 2 * (tile.columns + 1) }}u + own_quad;
{% for j in range(tile.thread_columns // 4) %}
{% for lane in range(4) %}
      let low{{ j }}_{{ lane }} = b_stage[b_own + {{ lane * quads + j * across }}u];
      let high{{ j }}_{{ lane }} = b_stage[b_own + {{ lane * quads + j * across + tile.columns + 1 }}u];
{% endfor %}
      let scales{{ j }} = vec4({% for lane in range(4) %}b_scales[block * {{ tile.columns }}u + own_quad * 4u + {{ 4 * j * across + lane }}u]{{ "" if loop.last else ", " }}{% endfor %});
{% endfor %}
{% for i in range(tile.thread_rows) %}
      {
        let low = a_stage[a_own + {{ i * down }}u];
        let high = a_stage[a_own + {{ i * down + tile.rows + 1 }}u];
        let scale = a_scales[block * {{ tile.rows }}u + own_row + {{ i * down }}u];
{% for j in range(tile.thread_columns // 4) %}
        sum{{ i }}_{{ j }} += scale * scales{{ j }} * vec4({% for lane in range(4) %}block_dot(low, high, low{{ j }}_{{ lane }}, high{{ j }}_{{ lane }}){{ "" if loop.last else ", " }}{% endfor %});
{% endfor %}
      }
{% endfor %}
    }
    workgroupBarrier();
  }

{% for i in range(tile.thread_rows) %}
{% for j in range(tile.thread_columns // 4) %}
  finish(tile_row + own_row + {{ i * down }}u, tile_column + (own_quad + {{ j * across }}u) * 4u, sum{{ i }}_{{ j }});
{% endfor %}
{% endfor %}
{% endblock %}
