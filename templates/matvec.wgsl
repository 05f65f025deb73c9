{% extends "product.wgsl" %}
{# One row times a matrix. A team of threads shares K for four columns, and neighbouring threads
   read neighbouring memory whichever way the matrix is stored. #}
{% block memory %}
var<workgroup> sums: array<Quad, {{ threads }}>;
{% endblock %}
{% block body %}
{% set quads = threads // team %}
  let tiles = ({{ n }} + {{ quads * 4 - 1 }}u) / {{ quads * 4 }}u;
  let slice = group / tiles % {{ slices }};
  let batch = group / tiles / {{ slices }};
  let member = thread {{ "%% %du" % team if b_flipped else "/ %du" % quads }};
  let quad = thread {{ "/ %du" % team if b_flipped else "%% %du" % quads }};
  let column = (group % tiles * {{ quads }}u + quad) * 4u;
  let k_end = {{ "min((slice + 1u) * %s, %s)" % (span, k) if split else k }};

  var sum = Quad();
  for (var i = {{ "slice * %s + " % span if split else "" }}member * 4u; i < k_end; i += {{ team * 4 }}u) {
{% if a_flipped %}
    let left = Quad({% for j in range(4) %}a_quad(batch, i + {{ j }}u, 0u).x{{ "" if loop.last else ", " }}{% endfor %});
{% else %}
    let left = a_quad(batch, 0u, i);
{% endif %}
{% if b_flipped %}
    sum += Quad({% for j in range(4) %}dot(left, b_quad(batch, column + {{ j }}u, i)){{ "" if loop.last else ", " }}{% endfor %});
{% else %}
    sum += {% for lane in "xyzw" %}left.{{ lane }} * b_quad(batch, i + {{ loop.index0 }}u, column){{ "" if loop.last else " + " }}{% endfor %};
{% endif %}
  }

  let own = member * {{ quads }}u + quad;
  sums[own] = sum;
  workgroupBarrier();
  if member < 8u {
    for (var i = member + 8u; i < {{ team }}u; i += 8u) { sum += sums[i * {{ quads }}u + quad]; }
    sums[own] = sum;
  }
  workgroupBarrier();
  if member == 0u {
    for (var i = 1u; i < 8u; i++) { sum += sums[i * {{ quads }}u + quad]; }
    finish(slice, batch, 0u, column, sum);
  }
{% endblock %}
