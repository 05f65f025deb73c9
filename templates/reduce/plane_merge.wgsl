{% extends "reduce/rows.wgsl" %}
{# A team merges the slices and columns of one group, and leaves its mean and its scale in each of
   those columns. #}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
{{ across_team("team_sum", "f32", "add_f32") }}
{% endblock %}
{% block work %}
{% macro each_part() %}
  for (var i = member; i < {{ partial.extent(1) }} * {{ inner }}u; i += {{ team }}) {
    let slice = i / {{ inner }}u;
    let column = start + i % {{ inner }}u;
    let places = f32(min({{ span }}, {{ length }} - slice * {{ span }}));
    let own_mean = {{ partial.at("batch", "slice", "0u", "column") }};
    {{ caller() }}
  }
{% endmacro %}
  let batch = row / {{ groups }}u;
  let start = row % {{ groups }}u * {{ inner }}u;
  let count = f32({{ length }}) * {{ inner }}.0;
  let pivot = {{ partial.at("batch", "0u", "0u", "start") }};
  var sum = 0.0;
{% call each_part() %}sum += places * (own_mean - pivot);{% endcall %}
  let mean = pivot + team_sum(sum, first, member) / count;
  var squares = 0.0;
{% call each_part() %}squares += {{ partial.at("batch", "slice", "1u", "column") }} + places * (own_mean - mean) * (own_mean - mean);{% endcall %}
  let scale = rsqrt_f32(relu_f32(team_sum(squares, first, member)) / count + {{ epsilon }});
  if !live { return; }
  for (var i = member; i < {{ inner }}u; i += {{ team }}) {
    {{ found.write("batch", "0u", "start + i", "mean") }};
    {{ found.write("batch", "1u", "start + i", "scale") }};
  }
{% endblock %}
