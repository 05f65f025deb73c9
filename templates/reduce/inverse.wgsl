{% extends "reduce/elimination.wgsl" %}
{# Gauss and Jordan, with the identity beside the matrix. #}
{% block extend %}
    {{ a.write("row", "cell / n", "n + cell % n", "bool_to_" ~ a.kind ~ "(cell / n == cell % n)") }};
{% endblock %}
{% block eliminate %}
    // Line k and column k stay as they are, so every thread may read them.
    let rest = 2u * n - k - 1u;
    for (var cell = member; live && cell < (n - 1u) * rest; cell += {{ team }}) {
      reduce_cell(row, cell / rest + u32(cell / rest >= k), k + 1u + cell % rest, k);
    }
{% endblock %}
{% block finish %}
  for (var cell = member; cell < n * n; cell += {{ team }}) {
    let line = cell / n;
    let value = div_{{ a.kind }}({{ a.at("row", "line", "n + cell % n") }}, {{ a.at("row", "line", "line") }});
    {{ y.write("row", "line", "cell % n", "value") }};
  }
{% endblock %}
