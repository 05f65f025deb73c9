{# Loads and stores of one binding `b`, by element index. Here, and nowhere else, shaders know how
   a type is packed, and that a large buffer is split into pages. A cell is one element of the
   bound array: a word, or a vector of words. #}
{% set name, dtype, bits = b.name, b.dtype, b.dtype.bits %}
{% set type, words = dtype.wgsl, b.cell_words %}
{% set per_word = 32 // bits %}
{% set page_cells = b.page_bytes // (4 * words) %}
{% macro on_page() %}
{% if b.pages == 1 %}
  {{ caller(name ~ "_data[cell]") }}
{% else %}
  switch cell / {{ page_cells }}u {
{% for page in range(b.pages) %}
    {{ "case %du" % page if page else "default" }} { {{ caller("%s_data%s[cell %% %du]" % (name, page or "", page_cells)) }} }
{% endfor %}
  }
{% endif %}
{% endmacro %}
{% macro unpacked(word, lane) -%}
  decode_{{ dtype.name }}(extractBits({{ word }}, {{ lane }}, {{ bits }}u))
{%- endmacro %}
{% macro packed(lanes) -%}
  {% for lane in lanes %}(encode_{{ dtype.name }}(value.{{ lane }}) << {{ loop.index0 * bits }}u){{ "" if loop.last else " | " }}{% endfor %}
{%- endmacro %}
{% if "load" in b.uses or "load4" in b.uses %}
fn cell_{{ name }}(cell: u32) -> {{ b.cell_type }} {
{% if b.bundle_offset %}
  let at = {{ b.bundle_offset }} + cell * {{ words }}u;
  return bitcast<{{ b.cell_type }}>({{ "vec%d" % words if words > 1 else "" }}({% for i in range(words) %}bundle[at + {{ i }}u]{{ "" if loop.last else ", " }}{% endfor %}));
{% else %}
{% call(cell) on_page() %}return {{ "atomicLoad(&%s)" % cell if b.atomic else cell }};{% endcall %}
{% endif %}
}
{% endif %}
{% if "load" in b.uses or ("load4" in b.uses and b.atomic) or ("load4" in b.uses and bits == 32 and words == 1) %}
fn load_{{ name }}(i: u32) -> {{ type }} {
{% if bits >= 32 and words == 4 %}
  return cell_{{ name }}(i / 4u)[i % 4u];
{% elif bits == 32 and b.word_type != type %}
  return bitcast<{{ type }}>(cell_{{ name }}(i));
{% elif bits >= 32 %}
  return cell_{{ name }}(i);
{% else %}
  let word = cell_{{ name }}(i / {{ per_word * words }}u){{ "[(i / 2u) % 2u]" if words == 2 else "" }};
  return {{ unpacked("word", "(i %% %du) * %du" % (per_word, bits)) }};
{% endif %}
}
{% endif %}
{% if "load4" in b.uses %}
fn load4_{{ name }}(i: u32) -> vec4<{{ type }}> {
{% if b.atomic or (bits == 32 and words == 1) %}
  return vec4(load_{{ name }}(i), load_{{ name }}(i + 1u), load_{{ name }}(i + 2u), load_{{ name }}(i + 3u));
{% elif bits == 32 %}
  return cell_{{ name }}(i / 4u);
{% elif dtype.name == "float16" %}
  let pair = cell_{{ name }}(i / 4u);
  return vec4(unpack2x16float(pair.x), unpack2x16float(pair.y));
{% elif bits == 16 %}
  let pair = cell_{{ name }}(i / 4u);
  return vec4({{ unpacked("pair.x", "0u") }}, {{ unpacked("pair.x", "16u") }}, {{ unpacked("pair.y", "0u") }}, {{ unpacked("pair.y", "16u") }});
{% else %}
  let word = cell_{{ name }}(i / {{ per_word }}u) >> ((i % {{ per_word }}u) * {{ bits }}u);
  return vec4({% for lane in range(4) %}{{ unpacked("word", "%du" % (lane * bits)) }}{{ "" if loop.last else ", " }}{% endfor %});
{% endif %}
}
{% endif %}
{% if "store" in b.uses or ("store4" in b.uses and b.atomic) %}
fn store_{{ name }}(i: u32, value: {{ type }}) {
{% if bits >= 32 %}
  let cell = i;
{% call(cell) on_page() %}{{ "atomicStore(&%s, bitcast<%s>(value))" % (cell, b.word_type) if b.atomic else cell ~ " = value" }};{% endcall %}
{% else %}
  // Other threads own the rest of this word.
  let cell = i / {{ per_word }}u;
  let shift = (i % {{ per_word }}u) * {{ bits }}u;
{% call(cell) on_page() %}atomicAnd(&{{ cell }}, ~({{ 2 ** bits - 1 }}u << shift)); atomicOr(&{{ cell }}, encode_{{ dtype.name }}(value) << shift);{% endcall %}
{% endif %}
}
{% endif %}
{% if "store4" in b.uses %}
fn store4_{{ name }}(i: u32, value: vec4<{{ type }}>) {
{% if b.atomic or "store" in b.uses %}
{% for lane in "xyzw" %}
  store_{{ name }}(i + {{ loop.index0 }}u, value.{{ lane }});
{% endfor %}
{% else %}
  let cell = i / 4u;
{% call(cell) on_page() %}{{ cell }} = {{ "value" if bits == 32 else "vec2(%s, %s)" % (packed("xy"), packed("zw")) if bits == 16 else packed("xyzw") }};{% endcall %}
{% endif %}
}
{% endif %}
