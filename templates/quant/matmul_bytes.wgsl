{% extends "base/kernel.wgsl" %}
{# A product of 8-bit integers, four multiplications an instruction. A word of either operand
   holds four steps along K. A thread sums four rows by four columns, a team of threads shares K,
   and the zero points come off at the end: sum (a - p)(b - q) = sum ab - p sum b - q sum (a - p). #}
{% block globals %}
{% if team > 1 %}
var<workgroup> sums: array<vec4<i32>, {{ threads * 4 }}>;
{% endif %}

fn dot_columns(word: u32, columns: vec4<u32>) -> vec4<i32> {
  return vec4({% for lane in "xyzw" %}dot4I8Packed(word, columns.{{ lane }}){{ "" if loop.last else ", " }}{% endfor %});
}
{% endblock %}
{% block body %}
{# Flipping its top bit makes an unsigned byte a signed one that is 128 less. #}
{% macro signed(words, unsigned) %}{{ words }}{{ " ^ vec4(0x80808080u)" if unsigned else "" }}{% endmacro %}
{% set down = threads // (across * team) %}
  let tiles = ({{ n }} + {{ across * 4 - 1 }}u) / {{ across * 4 }}u;
  let member = thread / {{ across * down }}u;
  let own_column = (group % tiles * {{ across }}u + thread % {{ across }}u) * 4u;
  let top = (group / tiles * {{ down }}u + thread / {{ across }}u % {{ down }}u) * 4u;
  let column = min(own_column, {{ n }} - 4u);
  let rows = min(top + vec4(0u, 1u, 2u, 3u), vec4({{ m }} - 1u));

  {% for i in range(4) %}var sum{{ i }} = vec4<i32>(); {% endfor %}

  var column_sums = vec4<i32>();
  var row_sums = vec4<i32>();
  var depth = 0;
  for (var word = member * 4u; word < {{ a.extent(1) }}; word += {{ team * 4 }}u) {
{% for i in range(4) %}
    let a{{ i }} = {{ signed(a.at("rows[%d]" % i, "word"), a_unsigned) }};
    let b{{ i }} = {{ signed(b.at("word + %du" % i, "column"), b_unsigned) }};
{% endfor %}
{% for lane in "xyzw" %}
{% set step = loop.index0 %}
    {% for i in range(4) %}sum{{ i }} += dot_columns(a{{ i }}.{{ lane }}, b{{ step }}); {% endfor %}

{% if a_zero is not none or a_unsigned %}
    column_sums += dot_columns(0x01010101u, b{{ step }});
{% endif %}
{% if b_zero is not none or b_unsigned %}
    row_sums += dot_columns(0x01010101u, vec4(a0.{{ lane }}, a1.{{ lane }}, a2.{{ lane }}, a3.{{ lane }}));
{% endif %}
{% endfor %}
    depth += 16;
  }

  let q = vec4<i32>({{ "" if b_zero is none else b_zero.at("column") }}){{ " - 128" if b_unsigned else "" }};
{% for i in range(4) %}
  let p{{ i }} = i32({{ "" if a_zero is none else a_zero.at("rows[%d]" % i) }}){{ " - 128" if a_unsigned else "" }};
  sum{{ i }} -= p{{ i }} * column_sums + q * (row_sums[{{ i }}] - p{{ i }} * depth);
{% endfor %}
{% if team > 1 %}
{% for i in range(4) %}
  sums[{{ i * threads }}u + thread] = sum{{ i }};
{% endfor %}
  workgroupBarrier();
  // The first four members finish a row each.
  if member >= 4u || top + member >= {{ m }} || own_column >= {{ n }} { return; }
  var sum = vec4<i32>();
  for (var i = 0u; i < {{ team }}u; i++) {
    sum += sums[member % 4u * {{ threads }}u + i * {{ across * down }}u + thread % {{ across * down }}u];
  }
  {{ y.write("top + member", "column", "sum") }};
{% else %}
  if own_column >= {{ n }} { return; }
{% for i in range(4) %}
  if top + {{ i }}u < {{ m }} { {{ y.write("top + %du" % i, "column", "sum%d" % i) }}; }
{% endfor %}
{% endif %}
{% endblock %}
