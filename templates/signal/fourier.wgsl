{% extends "base/kernel.wgsl" %}
{# Stockham's mixed-radix transform of `together` rows in workgroup memory. A stage joins `radix`
   transforms of length `done` into one, from one array into the other, and leaves them in order. #}
{% block globals %}
var<workgroup> side0: array<vec2<f32>, {{ together * length }}>;
var<workgroup> side1: array<vec2<f32>, {{ together * length }}>;

fn times(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
  return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

fn root(power: u32) -> vec2<f32> {
  return vec2({{ roots.at("0u", "power", "0u") }}, {{ roots.at("0u", "power", "1u") }});
}
{% endblock %}
{% block body %}
{% macro turned(value, cosine, sine) -%}
{% if sine == 0 %}{{ "+" if cosine > 0 else "-" }} {{ value }}
{%- elif cosine == 0 %}{{ "+" if sine > 0 else "-" }} vec2(-{{ value }}.y, {{ value }}.x)
{%- else %}+ times({{ value }}, vec2({{ cosine }}, {{ sine }}))
{%- endif %}
{%- endmacro %}
  let first_row = group * {{ together }}u;
  let rows = min({{ together }}u, {{ y.extent(0) }} - first_row);
  for (var i = thread; i < rows * {{ length }}u; i += {{ threads }}u) {
    let row = first_row + i / {{ length }}u;
    let place = i % {{ length }}u;
    side0[i] = vec2({{ x.at("row", "place", "0u") }}, {{ x.at("row", "place", "1u") }});
  }
  workgroupBarrier();

{% for radix, done, small_roots in stages %}
{% set source, target = "side%d" % (loop.index0 % 2), "side%d" % (loop.index % 2) %}
{% set apart = length // radix %}
  for (var i = thread; i < rows * {{ apart }}u; i += {{ threads }}u) {
    let start = i / {{ apart }}u * {{ length }}u;
    let place = i % {{ apart }}u;
    let frequency = place % {{ done }}u;
{% for r in range(radix) %}
{% set value = "%s[start + place + %du]" % (source, r * apart) %}
    let v{{ r }} = {{ "times(%s, root(frequency * %du))" % (value, r * apart // done) if r and done > 1 else value }};
{% endfor %}
    let joined = start + (place - frequency) * {{ radix }}u + frequency;
{% for k in range(radix) %}
    {{ target }}[joined + {{ k * done }}u] = v0{% for r in range(1, radix) %} {{ turned("v%d" % r, *small_roots[r * k % radix]) }}{% endfor %};
{% endfor %}
  }
  workgroupBarrier();

{% endfor %}
  for (var i = thread; i < rows * {{ y.extent(1) }}; i += {{ threads }}u) {
    let row = i / {{ y.extent(1) }};
    let bin = i - row * {{ y.extent(1) }};
    let value = side{{ stages | length % 2 }}[row * {{ length }}u + bin] * {{ scale }};
    {{ y.write("first_row + row", "bin", "0u", "value.x") }};
    {{ y.write("first_row + row", "bin", "1u", "value.y") }};
  }
{% endblock %}
