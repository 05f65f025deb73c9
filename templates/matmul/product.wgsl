{% extends "base/kernel.wgsl" %}
{# What the matrix kernels share: operands read four at a time with zeros past their edges, and
   the three ways of writing a sum. An operand is `flipped` if it is stored transposed. #}
{% block globals %}
{% filter string %}
{% macro quads(name, operand, rows, columns, k_is_row) %}
// Four neighbours of one row. Past K they are zeros; past the other edge they are never used.
fn {{ name }}_quad(batch: u32, row: u32, column: u32) -> Quad {
{% set zero_rows, zero_columns = k_is_row and ragged, not k_is_row and ragged %}
  let r = min(row, {{ rows }} - 1u);
{% if operand.lanes == 4 %}
  let quad = {{ name }}_value(batch, r, min(column, {{ columns }} - 4u));
{% else %}
  let last = {{ columns }} - 1u;
  let quad = Quad({% for i in range(4) %}{{ name }}_value(batch, r, min(column + {{ i }}u, last)){{ "" if loop.last else ", " }}{% endfor %});
{% endif %}
{% if zero_rows %}
  return select(Quad(), quad, row < {{ rows }});
{% elif zero_columns %}
  return select(Quad(), quad, column + vec4(0u, 1u, 2u, 3u) < vec4({{ columns }}));
{% else %}
  return quad;
{% endif %}
}
{% if operand.halves %}

// The same, still as float16. Widening at once would wait for the load.
fn {{ name }}_halves(batch: u32, row: u32, column: u32) -> vec2<u32> {
  let words = halves_{{ operand.name }}(batch, min(row, {{ rows }} - 1u), min(column, {{ columns }} - 4u));
  return {{ "select(vec2<u32>(), words, %s < %s)" % ("row" if k_is_row else "column", k) if ragged else "words" }};
}
{% endif %}
{% endmacro %}
alias Quad = vec4<{{ y.dtype.wgsl }}>;

fn a_value(batch: u32, row: u32, column: u32) -> {{ a.type }} {
{% block a_value %}
  return {{ a.at("batch", "row", "column") }};
{% endblock %}
}

fn b_value(batch: u32, row: u32, column: u32) -> {{ b.type }} {
{% block b_value %}
  return {{ b.at("batch", "row", "column") }};
{% endblock %}
}

{{ quads("a", a, k, m, true) if a_flipped else quads("a", a, m, k, false) }}
{{ quads("b", b, n, k, false) if b_flipped else quads("b", b, k, n, true) }}
{% set place = (["slice"] if split == "slices" else []) + (["row", "batch"] if batch_inside else ["batch", "row"]) %}
fn finish(slice: u32, batch: u32, row: u32, column: u32, sum: Quad) {
  if row < {{ m }} && column < {{ n }} { finish_inside(slice, batch, row, column, sum); }
}

fn finish_inside(slice: u32, batch: u32, row: u32, column: u32, sum: Quad) {
{% if split == "atomic" %}
{% set words = y.dtype.bits // 8 %}
  let first = (({{ place[0] }} * {{ y.extent(1) }} + {{ place[1] }}) * {{ n }} + column) / {{ 4 // words }}u;
  for (var i = 0u; i < {{ words }}u; i++) {
    var seen = atomicLoad({{ y.word("first + i") }});
    loop {
{% if words == 4 %}
      let added = bitcast<u32>(bitcast<f32>(seen) + sum[i]);
{% else %}
      let pair = unpack2x16float(seen) + vec2(sum[2u * i], sum[2u * i + 1u]);
      let added = encode_float16(pair.x) | (encode_float16(pair.y) << 16u);
{% endif %}
      // The exchange may fail even though the values were equal, so only `exchanged` tells.
      let outcome = atomicCompareExchangeWeak({{ y.word("first + i") }}, seen, added);
      if outcome.exchanged { break; }
      seen = outcome.old_value;
    }
  }
{% elif y.lanes == 4 %}
  {{ y.write(*(place + ["column", "sum"])) }};
{% else %}
  for (var i = 0u; i < min(4u, {{ n }} - column); i++) {
    {{ y.write(*(place + ["column + i", "sum[i]"])) }};
  }
{% endif %}
}

{% endfilter %}
{% block memory %}{% endblock %}
{% endblock %}
