{% extends "reduce/rows.wgsl" %}
{# A team eliminates each matrix, in its copy `a`, with partial pivoting. Step k swaps line k with
   `chosen`, whose pivot is largest, and then does `eliminate`. #}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
{% from "reduce/rounds.wgsl" import rounds with context %}
{{ across_team("team_pivot", "vec2<u32>", "max_u64") }}
{{ rounds() }}
// Bits that order as the magnitude does: of a double, the upper ones.
fn magnitude(x: {{ a.type }}) -> u32 { return {{ "magnitude_bits(x)" if a.kind == "f32" else "abs_f64(x).y | u32(x.x != 0u)" }}; }

// Takes from a cell what clears its line in column k.
fn reduce_cell(row: u32, line: u32, column: u32, k: u32) {
  let factor = div_{{ a.kind }}({{ a.at("row", "line", "k") }}, {{ a.at("row", "k", "k") }});
  let step = mul_{{ a.kind }}(factor, {{ a.at("row", "k", "column") }});
  {{ a.write("row", "line", "column", "sub_%s(%s, step)" % (a.kind, a.at("row", "line", "column"))) }};
}
{% endblock %}
{% block work %}
  let n = {{ a.extent(1) }};
  let start = begin_round(group, thread);
  for (var cell = member; live && start == 0u && cell < n * n; cell += {{ team }}) {
    {{ a.write("row", "cell / n", "cell % n", x.at("row", "cell / n", "cell % n")) }};
{% block extend %}{% endblock %}
  }
  for (var k = start; k < min(n, start + {{ span }}); k++) {
    storageBarrier();
    var best = vec2(k, 0u);
    for (var line = k + member; live && line < n; line += {{ team }}) {
      best = max_u64(best, vec2(line, magnitude({{ a.at("row", "line", "k") }})));
    }
    let chosen = team_pivot(best, first, member).x;
    storageBarrier();
    for (var column = k + member; live && chosen != k && column < {{ a.extent(2) }}; column += {{ team }}) {
      let upper = {{ a.at("row", "k", "column") }};
      {{ a.write("row", "k", "column", a.at("row", "chosen", "column")) }};
      {{ a.write("row", "chosen", "column", "upper") }};
    }
    storageBarrier();
{% block eliminate %}{% endblock %}
  }
  storageBarrier();
  if !live || start + {{ span }} < n { return; }
{% block finish %}{% endblock %}
{% endblock %}
