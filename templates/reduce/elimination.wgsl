{% extends "reduce/rows.wgsl" %}
{# A team eliminates each matrix, in its copy `a`, with partial pivoting. Step k swaps line k with
   `chosen`, whose pivot is largest, and then does `eliminate`. #}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
{% from "reduce/rounds.wgsl" import rounds with context %}
{{ across_team("team_pivot", "vec2<u32>", "max_u64") }}
{{ rounds() }}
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
    // A magnitude's bits order as it does, so they and the line make one key.
    var best = vec2(k, 0u);
    for (var line = k + member; live && line < n; line += {{ team }}) {
      best = max_u64(best, vec2(line, magnitude_bits({{ a.at("row", "line", "k") }})));
    }
    let chosen = team_pivot(best, first, member).x;
    storageBarrier();
    for (var column = k + member; live && chosen != k && column < {{ a.extent(2) }}; column += {{ team }}) {
      let upper = {{ a.at("row", "k", "column") }};
      {{ a.write("row", "k", "column", a.at("row", "chosen", "column")) }};
      {{ a.write("row", "chosen", "column", "upper") }};
    }
    storageBarrier();
    let pivot = {{ a.at("row", "k", "k") }};
{% block eliminate %}{% endblock %}
  }
  storageBarrier();
  if !live || start + {{ span }} < n { return; }
{% block finish %}{% endblock %}
{% endblock %}
