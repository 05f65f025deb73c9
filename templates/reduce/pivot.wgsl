{# Swaps line k of `a`, up to column `width`, with `chosen`: the line whose pivot is largest. #}
{% macro swap_pivot(width) %}
    storageBarrier();
    // A magnitude's bits order as it does, so they and the line make one key.
    var best = vec2(k, 0u);
    for (var line = k + member; live && line < n; line += {{ team }}) {
      best = max_u64(best, vec2(line, magnitude_bits({{ a.at("row", "line", "k") }})));
    }
    let chosen = team_pivot(best, first, member).x;
    storageBarrier();
    for (var column = k + member; live && chosen != k && column < {{ width }}; column += {{ team }}) {
      let upper = {{ a.at("row", "k", "column") }};
      {{ a.write("row", "k", "column", a.at("row", "chosen", "column")) }};
      {{ a.write("row", "chosen", "column", "upper") }};
    }
    storageBarrier();
{% endmacro %}
