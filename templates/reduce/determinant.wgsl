{% extends "reduce/elimination.wgsl" %}
{# The product of the pivots, which stay on the diagonal with the signs of their swaps. #}
{% block eliminate %}
    let rest = select(n - k - 1u, 0u, magnitude_bits(pivot) == 0u);
    for (var cell = member; live && cell < rest * rest; cell += {{ team }}) {
      let line = k + 1u + cell / rest;
      let column = k + 1u + cell % rest;
      let step = div_f32({{ a.at("row", "line", "k") }}, pivot) * {{ a.at("row", "k", "column") }};
      {{ a.write("row", "line", "column", a.at("row", "line", "column") ~ " - step") }};
    }
    storageBarrier();
    if live && member == 0u { {{ a.write("row", "k", "k", "select(pivot, -pivot, chosen != k)") }}; }
{% endblock %}
{% block finish %}
  if member != 0u { return; }
  var determinant = 1.0;
  for (var k = 0u; k < n; k++) { determinant *= {{ a.at("row", "k", "k") }}; }
  {{ y.write("row", "determinant") }};
{% endblock %}
