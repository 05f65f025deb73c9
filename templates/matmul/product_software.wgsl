{% extends operands %}
{# The product on an adapter that runs on the CPU: a thread sums a block of rows by quads, straight
   from the operands. `operands` is matmul.wgsl, or a template that extends it to read them. #}
{% block memory %}{% endblock %}
{% block body %}
{% set rows, quads = block %}
{% macro four(name, row, column) -%}
{% for step in range(4) %}{{ name }}_quad(batch, {{ row }} + {{ step }}u, {{ column }}){{ "" if loop.last else ", " }}{% endfor %}
{%- endmacro %}
  let across = ({{ n }} + {{ 4 * quads - 1 }}u) / {{ 4 * quads }}u;
  let down = ({{ m }} + {{ rows - 1 }}u) / {{ rows }}u;
  let slice = group % {{ slices }};
  let index = group / {{ slices }} * {{ threads }}u + thread;
  let column = index % across * {{ 4 * quads }}u;
  let row = index / across % down * {{ rows }}u;
  let batch = index / across / down;
  if batch >= {{ batches }} { return; }
  let k_end = {{ "min((slice + 1u) * %s, %s)" % (span, k) if split else k }};

  var sums: array<Quad, {{ rows * quads }}>;
  for (var at = {{ "slice * " ~ span if split else "0u" }}; at < k_end; at += 4u) {
{% for j in range(quads) %}
{% set left = "column + %du" % (4 * j) %}
    let b{{ j }} = array({{ four("b", left, "at") if b_flipped else four("b", "at", left) }});
{% endfor %}
{% for i in range(rows) %}
{% if not a_flipped %}
    let a{{ i }} = a_quad(batch, row + {{ i }}u, at);
{% else %}
{% if i % 4 == 0 %}
{# Four rows lie together in memory, and are read from a multiple of four. #}
    let strip{{ i }} = array({{ four("a", "at", "(row + %du) & ~3u" % i) }});
{% endif %}
    let a{{ i }} = Quad({% for step in range(4) %}strip{{ i - i % 4 }}[{{ step }}][{{ i % 4 if rows % 4 == 0 else "row %% 4u + %du" % i }}]{{ "" if loop.last else ", " }}{% endfor %});
{% endif %}
{% for j in range(quads) %}
{% if b_flipped %}
    sums[{{ i * quads + j }}] += Quad({% for lane in range(4) %}dot(a{{ i }}, b{{ j }}[{{ lane }}]){{ "" if loop.last else ", " }}{% endfor %});
{% else %}
    sums[{{ i * quads + j }}] += {% for lane in "xyzw" %}a{{ i }}.{{ lane }} * b{{ j }}[{{ loop.index0 }}]{{ "" if loop.last else " + " }}{% endfor %};
{% endif %}
{% endfor %}
{% endfor %}
  }
  // A loop, so that whatever is fused into the writes is compiled once.
  for (var i = 0u; i < {{ rows * quads }}u; i++) {
    finish(slice, batch, row + i / {{ quads }}u, column + i % {{ quads }}u * 4u, sums[i]);
  }
{% endblock %}
