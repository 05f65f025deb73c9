{% extends "reduce/rows.wgsl" %}
{# The variance is taken around the mean: a mean of squares minus a squared mean cancels badly. #}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
{{ across_team("team_sum", "f32", "add_f32") }}
{% endblock %}
{% block work %}
{% from "reduce/team.wgsl" import each_value, lanes_to_one with context %}
  let count = f32({{ x.extent(1) }});
{% if centre %}
  var sum = {{ x.type }}();
{% call each_value(load=true) %}sum += value;{% endcall %}
  let mean = div_f32(team_sum({{ lanes_to_one("add_f32", "sum") }}, first, member), count);
{% else %}
  let mean = 0.0;
{% endif %}
  var squares = {{ x.type }}();
{% call each_value(load=not centre) %}squares += (value - mean) * (value - mean);{% endcall %}
  let variance = team_sum({{ lanes_to_one("add_f32", "squares") }}, first, member) / count;
  let scale = rsqrt_f32(variance + {{ epsilon }});
  if !live { return; }
{% call each_value() %}{{ y.write("row", "column", "(value - mean) * scale") }};{% endcall %}
{% endblock %}
