{% extends "matmul/product.wgsl" %}
{# One row times a matrix. A team of threads shares K for four columns, and neighbouring threads
   read neighbouring memory whichever way the matrix is stored. With `gain`, the row is normalised
   first: see passes/rules/prenorm.py. With `twin`, it meets a second matrix: see passes/groups.py. #}
{% block memory %}
var<workgroup> sums: array<Quad, {{ threads }}>;
{% if twin %}
var<workgroup> twin_sums: array<Quad, {{ threads }}>;
{% endif %}
{% if gain %}
var<workgroup> all_squares: array<f32, {{ threads }}>;
{% endif %}
{% endblock %}
{% block body %}
{% set quads = threads // team %}
{# Adds what `left`, the four values of the row from `i` on, gives to the sums. #}
{% macro multiply() %}
{% if b_flipped %}
    sum += Quad({% for j in range(4) %}dot(left, b_quad(batch, column + {{ j }}u, i)){{ "" if loop.last else ", " }}{% endfor %});
{% else %}
    sum += {% for lane in "xyzw" %}left.{{ lane }} * b_quad(batch, i + {{ loop.index0 }}u, column){{ "" if loop.last else " + " }}{% endfor %};
{% endif %}
{% if twin and b_flipped %}
    twin_sum += Quad({% for j in range(4) %}dot(left, {{ twin[0].at("batch", "min(column + %du, %s - 1u)" % (j, n), "i") }}){{ "" if loop.last else ", " }}{% endfor %});
{% elif twin %}
    twin_sum += {% for lane in "xyzw" %}left.{{ lane }} * {{ twin[0].at("batch", "i + %du" % loop.index0, "min(column, %s - 4u)" % n) }}{{ "" if loop.last else " + " }}{% endfor %};
{% endif %}
{% endmacro %}
  let tiles = ({{ n }} + {{ quads * 4 - 1 }}u) / {{ quads * 4 }}u;
  let slice = group / tiles % {{ slices }};
  let batch = group / tiles / {{ slices }};
  let member = thread {{ "%% %du" % team if b_flipped else "/ %du" % quads }};
  let quad = thread {{ "/ %du" % team if b_flipped else "%% %du" % quads }};
  let column = (group % tiles * {{ quads }}u + quad) * 4u;
  let k_end = {{ "min((slice + 1u) * %s, %s)" % (span, k) if split else k }};

  var sum = Quad();{{ " var twin_sum = Quad();" if twin else "" }}
{% if gain %}
  var squares = 0.0;
{% endif %}
  for (var i = {{ "slice * %s + " % span if split else "" }}member * 4u; i < k_end; i += {{ team * 4 }}u) {
{% if a_flipped %}
    let left = Quad({% for j in range(4) %}a_quad(batch, i + {{ j }}u, 0u).x{{ "" if loop.last else ", " }}{% endfor %});
{% elif gain %}
    let raw = a_quad(batch, 0u, i);
    let left = raw * {{ gain.at("0u", "0u", "i") }};
    squares += dot(raw, raw);
{% else %}
    let left = a_quad(batch, 0u, i);
{% endif %}
{{ multiply() }}  }

{% from "matmul/product_rows.wgsl" import add_team with context %}
{% call add_team(quads) %}
    for (var i = 0u; i < k_end; i += 4u) {
    let left = a_quad(batch, 0u, i) * factor * {{ gain.at("0u", "0u", "i") }};
{{ multiply() }}    }
{% endcall +%}
{% if twin %}
  if column < {{ n }} { {{ twin[1].write("batch", "0u", "column", "twin_sum", given=y.write("batch", "0u", "column", "sum")) }}; }
{% else %}
  finish(slice, batch, 0u, column, sum);
{% endif %}
{% endblock %}
