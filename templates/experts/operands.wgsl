{# How the products of experts read their operands; import it with context. Along K they move by
   chunks of `per_chunk` values: a word of packed codes, or four values of any other weights. #}

{% macro readers() %}
{% for name, x, axes in [("a", a, ["row"])] + ([] if words else [("weights", weights, ["expert", "column"])]) %}
// Four values along K, with zeros past its end.
fn {{ name }}_quad({% for axis in axes %}{{ axis }}: u32, {% endfor %}first: u32) -> vec4<f32> {
{% if x.lanes == 4 %}
  return select(vec4<f32>(), {{ x.at(*(axes + ["min(first, %du)" % (k - 4)])) }}, first < {{ k }}u);
{% else %}
  var result = vec4<f32>();
  for (var i = first; i < min(first + 4u, {{ k }}u); i++) { result[i - first] = {{ x.at(*(axes + ["i"])) }}; }
  return result;
{% endif %}
}
{% endfor %}

{% if words %}
struct Chunk { codes: u32, scale: f32, zero: f32 }

// With vectors of words, the chunks of one share its load and that of their scale.
fn fetch_chunk(expert: u32, column: u32, first: u32, lane: u32) -> Chunk {
  let at = min(first, {{ k // per_chunk - words.lanes }}u);
  let block = at / {{ block_size // per_chunk }}u;
  return Chunk({{ words.at("expert", "column", "at") }}{{ "[lane]" if words.lanes == 4 else "" }}, {{ scales.at("expert", "column", "block") }}, {{ "f32(%s)" % zeros.at("expert", "column", "block") if zeros else "0.0" }});
}
{% else %}
fn fetch_chunk(expert: u32, column: u32, first: u32, lane: u32) -> vec4<f32> { return weights_quad(expert, column, first * 4u); }
{% endif %}

fn finish(row: u32, expert: u32, column: u32, sum: f32) {
  if column < {{ n }}u { {{ y.write("row", "column", "sum + " ~ bias.at("expert", "column") if bias else "sum") }}; }
}
{% endmacro %}

{# Declares `<name>_0` and so on, a quad each, and `<name>_scale`, by which they are still to be
   multiplied. Under the exponent that gives its lowest bit the value one, a code is a float. #}
{% macro unpack_chunk(name, chunk) %}
{% if words %}
{% set bits = 32 // per_chunk %}
    let {{ name }}_chunk = {{ chunk }};
    let {{ name }}_low = {{ name }}_chunk.codes;
    let {{ name }}_high = {{ name }}_low >> 16u;
    let {{ name }}_scale = {{ name }}_chunk.scale;
    let {{ name }}_zero = {{ name ~ "_chunk.zero" if zeros else "%d.0" % 2 ** (bits - 1) }};
{% for quad in range(per_chunk // 4) %}
{% set starts = range(4 * quad * bits, 4 * (quad + 1) * bits, bits) %}
    let {{ name }}_{{ quad }} = bitcast<vec4<f32>>(vec4({% for at in starts %}({{ name }}_{{ "low" if at < 16 else "high" }} & {{ "0x%xu" % ((2 ** bits - 1) * 2 ** (at % 16)) }}) | {{ "0x%xu" % ((150 - at % 16) * 2 ** 23) }}{{ "" if loop.last else ", " }}{% endfor %}))
      - (vec4({% for at in starts %}{{ 2 ** (23 - at % 16) }}.0{{ "" if loop.last else ", " }}{% endfor %}) + {{ name }}_zero);
{% endfor %}
{% else %}
    let {{ name }}_0 = {{ chunk }};
    const {{ name }}_scale = 1.0;
{% endif %}
{% endmacro %}
