{% extends "reduce/rows.wgsl" %}
{# The exponentials are taken after the row's maximum is subtracted, so that none overflows. #}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
{{ across_team("team_max", "f32", "max") }}
{{ across_team("team_sum", "f32", "add_f32") }}
fn exponential(x: {{ x.type }}) -> {{ x.type }} {
  return {{ "vec4(exp_f32(x.x), exp_f32(x.y), exp_f32(x.z), exp_f32(x.w))" if x.lanes == 4 else "exp_f32(x)" }};
}
{% endblock %}
{% block work %}
{% from "reduce/team.wgsl" import each_value, lanes_to_one with context %}
  var highest = {{ x.type }}(lowest_f32());
{% call each_value(load=true) %}highest = max(highest, value);{% endcall %}
  let peak = team_max({{ lanes_to_one("max", "highest") }}, first, member);
  var sum = {{ x.type }}();
{% if log %}
  // Each peak adds exactly 1. Counted apart, they do not round a tiny remainder away.
  var ones = {{ x.type }}();
{% call each_value() %}let term = exponential(value - peak); let one = select({{ x.type }}(), term, value == {{ x.type }}(peak)); ones += one; sum += term - one;{% endcall %}
  let peaks = team_sum({{ lanes_to_one("add_f32", "ones") }}, first, member);
{% else %}
{% call each_value() %}sum += exponential(value - peak);{% endcall %}
{% endif %}
  let total = team_sum({{ lanes_to_one("add_f32", "sum") }}, first, member);
  if !live { return; }
{% if log %}
  let shift = log1p_f32(select(total + (peaks - 1.0), total, peaks == 1.0));
{% call each_value() %}{{ y.write("row", "column", "(value - peak) - shift") }};{% endcall %}
{% else %}
  let scale = reciprocal_f32(total);
{% call each_value() %}{{ y.write("row", "column", "exponential(value - peak) * scale") }};{% endcall %}
{% endif %}
{% endblock %}
