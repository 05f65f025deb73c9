{% extends "base/per_element.wgsl" %}
{# Element `i` of a block in one of the GGUF formats. A row of `x` holds the bytes of a block. #}
{% block element %}
{% macro byte(offset) %}{{ x.at("at[0]", "u32(%s)" % offset) }}{% endmacro %}
{% macro signed(offset) %}f32(decode_int8({{ byte(offset) }})){% endmacro %}
{% macro pair(offset) %}({{ byte(offset) }} | ({{ byte(offset + 1) }} << 8u)){% endmacro %}
{% macro half(offset) %}decode_float16{{ pair(offset) }}{% endmacro %}
{# Field `index`, of `bits`, where each `run` of bytes gives first all its lowest fields, then the next. #}
{% macro field(offset, bits, run, index="i") -%}
  extractBits({{ byte("%du + %s / %du * %du + %s %% %du" % (offset, index, run * 8 // bits, run, index, run)) }}, {{ index }} / {{ run }}u % {{ 8 // bits }}u * {{ bits }}u, {{ bits }}u)
{%- endmacro %}
  let i = at[1];
{% if format in ("iq4_nl", "iq4_xs") %}
  const levels = array<f32, 16>(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);
{% elif format in ("mxfp4", "nvfp4") %}
  // Twice the values of float4, with a plain zero for both signs. The scales are halved to match.
  const levels = array<f32, 16>(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12);
{% endif %}
{% if format == "q1_0" %}
  return select(-{{ half(0) }}, {{ half(0) }}, {{ field(2, 1, 1) }} == 1u);
{% elif format == "q2_0" %}
  return {{ half(0) }} * (f32({{ field(2, 2, 1) }}) - 1.0);
{% elif format == "q4_0" %}
  return {{ half(0) }} * (f32({{ field(2, 4, 16) }}) - 8.0);
{% elif format == "q4_1" %}
  return {{ half(0) }} * f32({{ field(4, 4, 16) }}) + {{ half(2) }};
{% elif format == "q5_0" %}
  return {{ half(0) }} * (f32({{ field(6, 4, 16) }} + 16u * {{ field(2, 1, 1) }}) - 16.0);
{% elif format == "q5_1" %}
  return {{ half(0) }} * f32({{ field(8, 4, 16) }} + 16u * {{ field(4, 1, 1) }}) + {{ half(2) }};
{% elif format in ("q8_0", "q8_1") %}
  return {{ half(0) }} * {{ signed("i + 2u" if format == "q8_0" else "i + 4u") }};
{% elif format == "q8_k" %}
  return bitcast<f32>({{ pair(0) }} | ({{ pair(2) }} << 16u)) * {{ signed("i + 4u") }};
{% elif format == "q2_k" %}
  let both = {{ byte("i / 16u") }};
  return {{ half(80) }} * f32(both & 15u) * f32({{ field(16, 2, 32) }}) - {{ half(82) }} * f32(both >> 4u);
{% elif format == "q3_k" %}
  let part = i / 16u;
  let scale = f32({{ field(96, 4, 8, "part") }} + 16u * {{ field(104, 2, 4, "part") }}) - 32.0;
  return {{ half(108) }} * scale * (f32({{ field(32, 2, 32) }} + 4u * {{ field(0, 1, 32) }}) - 4.0);
{% elif format in ("q4_k", "q5_k") %}
  // A scale and a minimum of six bits. The last four parts keep their top bits with the first four.
  let part = i / 32u;
  let early = vec2({{ byte("4u + part % 4u") }}, {{ byte("8u + part % 4u") }});
  let late = {{ byte("12u + part % 4u") }};
  let both = vec2<f32>(select(early % 64u, vec2(late % 16u, late / 16u) + early / 64u * 16u, part >= 4u));
  let code = {{ field(16, 4, 32) if format == "q4_k" else field(48, 4, 32) ~ " + 16u * " ~ field(16, 1, 32) }};
  return {{ half(0) }} * both.x * f32(code) - {{ half(2) }} * both.y;
{% elif format == "q6_k" %}
  return {{ half(208) }} * {{ signed("192u + i / 16u") }} * (f32({{ field(0, 4, 64) }} + 16u * {{ field(128, 2, 32) }}) - 32.0);
{% elif format == "iq4_nl" %}
  return {{ half(0) }} * levels[{{ field(2, 4, 16) }}];
{% elif format == "iq4_xs" %}
  let part = i / 32u;
  let scale = f32({{ field(4, 4, 1, "part") }} + 16u * {{ field(2, 2, 1, "part") }}) - 32.0;
  return {{ half(0) }} * scale * levels[{{ field(8, 4, 16) }}];
{% elif format == "tq1_0" %}
  // A byte is a fraction in base three. Runs of 32, 16 and 4 bytes start at elements 0, 160 and 240.
  let run = select(select(vec3(0u, 32u, 0u), vec3(160u, 16u, 32u), i >= 160u), vec3(240u, 4u, 48u), i >= 240u);
  let shifted = {{ byte("run.z + (i - run.x) % run.y") }} * array(1u, 3u, 9u, 27u, 81u)[(i - run.x) / run.y];
  return {{ half(52) }} * (f32(shifted % 256u * 3u / 256u) - 1.0);
{% elif format == "tq2_0" %}
  return {{ half(64) }} * (f32({{ field(0, 2, 32) }}) - 1.0);
{% elif format == "mxfp4" %}
  let exponent = {{ byte(0) }};
  let scale = bitcast<f32>(select((exponent - 1u) << 23u, 0x00200000u << exponent, exponent < 2u));
  return scale * levels[{{ field(1, 4, 16) }}];
{% elif format == "nvfp4" %}
  let code = {{ byte("i / 16u") }};
  let scale = select(0.5 * bitcast<f32>(widen_float(code & 127u, 3u, 7u)), 0.0, code == 127u);
  return scale * levels[{{ field(4, 4, 8) }}];
{% endif %}
{% endblock %}
