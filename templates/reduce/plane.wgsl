{% extends "reduce/rows.wgsl" %}
{# A team normalises one group of `x`, which is [batch, place, groups * inner]. #}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
{{ across_team("team_sum", "f32", "add_f32") }}
{% endblock %}
{% block work %}
{% from "reduce/team.wgsl" import lanes_to_one with context %}
{% set steps = inner // x.lanes %}
{% macro each_value() %}
  for (var i = member; i < {{ x.extent(1) }} * {{ steps }}u; i += {{ team }}) {
    let place = i / {{ steps }}u;
    let column = row % {{ groups }}u * {{ inner }}u + i % {{ steps }}u * {{ x.lanes }}u;
    let value = {{ x.at("batch", "place", "column") }};
    {{ caller() }}
  }
{% endmacro %}
  let batch = row / {{ groups }}u;
  let count = f32({{ x.extent(1) }} * {{ inner }}u);
  var sum = {{ x.type }}();
{% call each_value() %}sum += value;{% endcall %}
  let mean = div_f32(team_sum({{ lanes_to_one("add_f32", "sum") }}, first, member), count);
  var squares = {{ x.type }}();
{% call each_value() %}squares += (value - mean) * (value - mean);{% endcall %}
  let variance = team_sum({{ lanes_to_one("add_f32", "squares") }}, first, member) / count;
  let scale = rsqrt_f32(variance + {{ epsilon }});
  if !live { return; }
{% call each_value() %}{{ y.write("batch", "place", "column", "(value - mean) * scale") }};{% endcall %}
{% endblock %}
