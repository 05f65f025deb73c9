{% extends "reduce/rows.wgsl" %}
{# Combines a row of `x`, or one of the `slices` of `each` elements into which it is cut. If its
   rows are `strided`, `x` is given as [column, row], and four lanes are then four rows. #}
{% set abreast = x.lanes if strided else 1 %}
{% set scalar = combine ~ "_" ~ x.kind %}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
fn combined(a: {{ x.type }}, b: {{ x.type }}) -> {{ x.type }} { return {{ x.by_lane(scalar ~ "(a#, b#)") }}; }
{{ across_team("combine_team", y.type, "combined" if abreast == x.lanes else scalar) }}
{% endblock %}
{% block work %}
{% from "reduce/team.wgsl" import lanes_to_one with context %}
{% set count, length = x.extent(1 if strided else 0), x.extent(0 if strided else 1) %}
  let source_row = row * {{ abreast }}u % {{ count }};
  let slice = row * {{ abreast }}u / {{ count }};
  let end = min((slice + 1u) * {{ each }}, {{ length }});
  var own = {{ x.by_lane("%s_%s()" % (identity, x.kind)) }};
  for (var column = slice * {{ each }} + member * {{ x.lanes // abreast }}u; column < end; column += {{ team }} * {{ x.lanes // abreast }}u) {
    own = combined(own, {{ x.at("column", "source_row") if strided else x.at("source_row", "column") }});
  }
  let result = combine_team({{ "own" if strided else lanes_to_one(scalar, "own") }}, first, member);
  if live && member == 0u {
    {{ y.write("row * %du" % abreast if strided else "source_row * %s + slice" % slices, "result") }};
  }
{% endblock %}
