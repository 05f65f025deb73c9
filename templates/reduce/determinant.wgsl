{% extends "reduce/elimination.wgsl" %}
{# The product of the pivots, which stay on the diagonal with the signs of their swaps. #}
{% block eliminate %}
    let pivot = {{ a.at("row", "k", "k") }};
    let rest = select(n - k - 1u, 0u, magnitude(pivot) == 0u);
    for (var cell = member; live && cell < rest * rest; cell += {{ team }}) {
      reduce_cell(row, k + 1u + cell / rest, k + 1u + cell % rest, k);
    }
    storageBarrier();
    if live && member == 0u && chosen != k { {{ a.write("row", "k", "k", "neg_%s(pivot)" % a.kind) }}; }
{% endblock %}
{% block finish %}
  if member != 0u { return; }
  var determinant = one_{{ a.kind }}();
  for (var k = 0u; k < n; k++) { determinant = mul_{{ a.kind }}(determinant, {{ a.at("row", "k", "k") }}); }
  {{ y.write("row", "determinant") }};
{% endblock %}
