{% extends "reduce/rows.wgsl" %}
{# A team eliminates each matrix, in its copy `a`, with partial pivoting. #}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
{{ across_team("team_pivot", "vec2<u32>", "max_u64") }}
{% endblock %}
{% block work %}
{% from "reduce/pivot.wgsl" import swap_pivot with context %}
  let n = {{ a.extent(1) }};
  for (var cell = member; live && cell < n * n; cell += {{ team }}) {
    {{ a.write("row", "cell / n", "cell % n", x.at("row", "cell / n", "cell % n")) }};
  }
  var determinant = 1.0;
  for (var k = 0u; k < n; k++) {
{{ swap_pivot("n") }}
    if live {
      let pivot = {{ a.at("row", "k", "k") }};
      determinant *= select(pivot, -pivot, chosen != k);
      let rest = select(n - k - 1u, 0u, magnitude_bits(pivot) == 0u);
      for (var cell = member; cell < rest * rest; cell += {{ team }}) {
        let line = k + 1u + cell / rest;
        let column = k + 1u + cell % rest;
        let step = div_f32({{ a.at("row", "line", "k") }}, pivot) * {{ a.at("row", "k", "column") }};
        {{ a.write("row", "line", "column", a.at("row", "line", "column") ~ " - step") }};
      }
    }
  }
  if live && member == 0u {
    {{ y.write("row", "determinant") }};
  }
{% endblock %}
