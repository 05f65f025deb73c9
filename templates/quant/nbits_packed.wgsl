{% extends "base/kernel.wgsl" %}
{# A tile of the product of rows rounded to bytes with 4-bit weights, four multiplications an
   instruction. Each block of 32 is summed exactly, and then meets its two scales. As in
   matmul.wgsl, the next blocks are fetched into registers while the staged ones are multiplied.
   A thread has four columns, and its rows in sets of four. #}
{% set blocks, sets = tile.depth // 32, range(tile.thread_rows // 4) %}
{% set across, down = tile.columns // 4, tile.rows // tile.thread_rows %}
{% set pitch = 4 * (across + 1) + 1 %}
{% block globals %}
// Each as [block][half][row], and the weights' rows as [column % 4][column / 4].
var<workgroup> a_stage: array<vec4<u32>, {{ max(2 * blocks * tile.rows, 4 * threads * (tile.teams > 1)) }}>;
var<workgroup> b_stage: array<vec4<u32>, {{ 2 * blocks * pitch }}>;
var<workgroup> a_scales: array<vec4<f32>, {{ blocks * tile.rows // 4 }}>;
var<workgroup> b_scales: array<f32, {{ blocks * tile.columns }}>;

// The 16 codes in two words as signed bytes, less the zero point that `zeros` has in each byte.
fn widened(words: vec2<u32>, zeros: u32) -> vec4<u32> {
  let codes = (words.xxyy >> vec4(0u, 4u, 0u, 4u)) & vec4(0x0f0f0f0fu);
  return (codes + (0x80808080u - zeros)) ^ vec4(0x80808080u);
}

// Added to the bits of 1.5, a small integer is a float as it lies: 1.5 + sum / 2^23.
fn block_dot(a0: vec4<u32>, a1: vec4<u32>, b0: vec4<u32>, b1: vec4<u32>) -> f32 {
  var sum = 0x3fc00000;
{% for half in range(2) %}
 {%+ for lane in "xyzw" %} sum += dot4I8Packed(a{{ half }}.{{ lane }}, b{{ half }}.{{ lane }});{% endfor +%}
{% endfor %}
  return bitcast<f32>(sum);
}

fn finish(row: u32, column: u32, sum: vec4<f32>) {
  if row < {{ m }} && column < {{ n }} { {{ y.write("0u", "row", "column", "sum * 0x1p23f") }}; }
}
{% endblock %}
{% block body %}
{% macro each_piece(name, count) %}
{% for i in range((count + threads - 1) // threads) %}
    {{ "if thread < %du " % (count - i * threads) if (i + 1) * threads > count else "" }}{
      let piece = thread + {{ i * threads }}u;
{{ caller(name ~ i) }}    }
{% endfor %}
{% endmacro %}
{% set counts = {"a": 2 * blocks * tile.rows, "s": blocks * tile.rows // 4, "b": blocks * tile.columns} %}
{% macro fetch(first) %}
{% call(held) each_piece("a", counts.a) %}
      {{ held }} = {{ codes.at("%s * 2u + piece / %du" % (first, tile.rows), "min(tile_row + piece %% %du, %s - 1u) * 4u" % (tile.rows, m)) }};
{% endcall %}
{% call(held) each_piece("s", counts.s) %}
      let top = tile_row + piece % {{ down }}u + piece / {{ down }}u % {{ sets | length }}u * {{ 4 * down }}u;
      {{ held }} = vec4({% for i in range(4) %}{{ steps.at("%s + piece / %du" % (first, tile.rows // 4), "min(top + %du, %s - 1u)" % (i * down, m)) }}{{ "" if loop.last else ", " }}{% endfor %});
{% endcall %}
{% call(held) each_piece("b", counts.b) %}
      let column = min(tile_column + piece / {{ blocks }}u, {{ n }} - 1u);
      let block = {{ first }} + piece % {{ blocks }}u;
      {{ held }}_words = {{ words.at("column", "block * 4u") }};
      {{ held }}_scale = {{ scales.at("column", "block / %du" % (block_size // 32)) }};
{% if zeros %}
      {{ held }}_zero = {{ zeros.at("column", "block / %du" % (block_size // 32)) }};
{% endif %}
{% endcall %}
{% endmacro %}
  // Tiles that share their weights run side by side.
  let tiles_down = ({{ m }} + {{ tile.rows - 1 }}u) / {{ tile.rows }}u;
  let tile_row = group % tiles_down * {{ tile.rows }}u;
  let tile_column = group / tiles_down * {{ tile.columns }}u;
  let own_quad = thread / 2u % {{ across }}u;
  let own_row = thread / {{ 2 * across }}u % {{ down // 2 }}u * 2u + thread % 2u;
  let team = thread / {{ across * down }}u;
 {%+ for i in range(tile.thread_rows) %} var sum{{ i }} = vec4<f32>();{% endfor +%}
 {%+ for i in range((counts.a + threads - 1) // threads) %} var a{{ i }}: vec4<u32>;{% endfor +%}
 {%+ for i in range((counts.s + threads - 1) // threads) %} var s{{ i }}: vec4<f32>;{% endfor +%}
{% for i in range((counts.b + threads - 1) // threads) %}
  var b{{ i }}_words: vec4<u32>; var b{{ i }}_scale: f32; var b{{ i }}_zero = 8u;
{% endfor %}

{{ fetch("0u") -}}
  for (var done = 0u; done < {{ k }} / 32u; done += {{ blocks }}u) {
{% call(held) each_piece("a", counts.a) %}
      a_stage[piece] = {{ held }};
{% endcall %}
{% call(held) each_piece("s", counts.s) %}
      a_scales[piece] = {{ held }};
{% endcall %}
{% call(held) each_piece("b", counts.b) %}
      let line = piece / {{ blocks }}u;
      let at = piece % {{ blocks }}u * {{ 2 * pitch }}u + line % 4u * {{ across + 1 }}u + line / 4u;
      b_stage[at] = widened({{ held }}_words.xy, {{ held }}_zero * 0x01010101u);
      b_stage[at + {{ pitch }}u] = widened({{ held }}_words.zw, {{ held }}_zero * 0x01010101u);
      // Without its two lowest bits, 1.5 times a scale is exact.
      b_scales[piece % {{ blocks }}u * {{ tile.columns }}u + line] = bitcast<f32>(bitcast<u32>({{ held }}_scale) & 0xfffffffcu);
{% endcall %}
    workgroupBarrier();
    let next = min(done + {{ blocks }}u, {{ k }} / 32u - {{ blocks }}u);
{{ fetch("next") -}}
{% for first in range(0, blocks, tile.teams) %}
    {
      let block = team + {{ first }}u;
      let a_own = block * {{ 2 * tile.rows }}u + own_row;
      let b_own = block * {{ 2 * pitch }}u + own_quad;
{% for lane in range(4) %}
      let low{{ lane }} = b_stage[b_own + {{ lane * (across + 1) }}u];
      let high{{ lane }} = b_stage[b_own + {{ lane * (across + 1) + pitch }}u];
{% endfor %}
      let scales = vec4({% for lane in range(4) %}b_scales[block * {{ tile.columns }}u + own_quad * 4u + {{ lane }}u]{{ "" if loop.last else ", " }}{% endfor %});
{% if fused %}
      let excess = -1.5 * scales;
{% endif %}
{% for i in range(tile.thread_rows) %}
{% if i % 4 == 0 %}
      let steps{{ i // 4 }} = a_scales[block * {{ tile.rows // 4 }}u + own_row + {{ i // 4 * down }}u];
{% endif %}
      {
        let low = a_stage[a_own + {{ i * down }}u];
        let high = a_stage[a_own + {{ i * down + tile.rows }}u];
        let dots = vec4({% for lane in range(4) %}block_dot(low, high, low{{ lane }}, high{{ lane }}){{ "" if loop.last else ", " }}{% endfor %});
        sum{{ i }} += steps{{ i // 4 }}.{{ "xyzw"[i % 4] }} * {{ "fma(dots, scales, excess)" if fused else "((dots - 1.5) * scales)" }};
      }
{% endfor %}
    }
{% endfor %}
    workgroupBarrier();
  }

  let column = tile_column + own_quad * 4u;
{% for set in sets if tile.teams > 1 %}
{% for i in range(4) %}
  a_stage[{{ i * threads }}u + thread] = bitcast<vec4<u32>>(sum{{ 4 * set + i }});
{% endfor %}
  workgroupBarrier();
  for (var i = team; i < 4u; i += {{ tile.teams }}u) {
    let at = i * {{ threads }}u + thread % {{ across * down }}u;
    let sum = {% for t in range(tile.teams) %}bitcast<vec4<f32>>(a_stage[at + {{ t * across * down }}u]){{ "" if loop.last else " + " }}{% endfor %};
    finish(tile_row + own_row + ({{ 4 * set }}u + i) * {{ down }}u, column, sum);
  }
{% if not loop.last %}
  workgroupBarrier();
{% endif %}
{% else %}
{% for i in range(tile.thread_rows) %}
  finish(tile_row + own_row + {{ i * down }}u, column, sum{{ i }});
{% endfor %}
{% endfor %}
{% endblock %}
