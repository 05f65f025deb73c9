{% extends "reduce/rows.wgsl" %}
{# Combines a row of `x`, or one of the `slices` of `each` elements into which it is cut. #}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
{{ across_team("combine_team", x.type, combine ~ "_" ~ x.kind) }}
{% endblock %}
{% block work %}
  let source_row = row % {{ x.extent(0) }};
  let slice = row / {{ x.extent(0) }};
  let end = min((slice + 1u) * {{ each }}, {{ x.extent(1) }});
  var result = {{ identity }}_{{ x.kind }}();
  for (var column = slice * {{ each }} + member; column < end; column += {{ team }}) {
    result = {{ combine }}_{{ x.kind }}(result, {{ x.at("source_row", "column") }});
  }
  result = combine_team(result, first, member);
  if live && member == 0u {
    {{ y.write("source_row * %s + slice" % slices, "result") }};
  }
{% endblock %}
