{% extends "reduce/rows.wgsl" %}
{# A team reduces each matrix, with the identity beside it in `a`, by Gauss and Jordan. #}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
{{ across_team("team_pivot", "vec2<u32>", "max_u64") }}
{% endblock %}
{% block work %}
{% from "reduce/pivot.wgsl" import swap_pivot with context %}
  let n = {{ a.extent(1) }};
  for (var cell = member; live && cell < n * n; cell += {{ team }}) {
    {{ a.write("row", "cell / n", "cell % n", x.at("row", "cell / n", "cell % n")) }};
    {{ a.write("row", "cell / n", "n + cell % n", "f32(cell / n == cell % n)") }};
  }
  for (var k = 0u; k < n; k++) {
{{ swap_pivot("2u * n") }}
    // Line k and column k stay as they are, so every thread may read them.
    let rest = 2u * n - k - 1u;
    for (var cell = member; live && cell < (n - 1u) * rest; cell += {{ team }}) {
      let line = cell / rest + u32(cell / rest >= k);
      let column = k + 1u + cell % rest;
      let factor = div_f32({{ a.at("row", "line", "k") }}, {{ a.at("row", "k", "k") }});
      {{ a.write("row", "line", "column", a.at("row", "line", "column") ~ " - factor * " ~ a.at("row", "k", "column")) }};
    }
  }
  storageBarrier();
  for (var cell = member; live && cell < n * n; cell += {{ team }}) {
    let line = cell / n;
    let value = div_f32({{ a.at("row", "line", "n + cell % n") }}, {{ a.at("row", "line", "line") }});
    {{ y.write("row", "line", "cell % n", "value") }};
  }
{% endblock %}
