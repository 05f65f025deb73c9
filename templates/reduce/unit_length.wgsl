{% extends "reduce/rows.wgsl" %}
{# Each row over its norm. It is first brought near 1 by a power of two, so that no square
   overflows and not all of them vanish. A row of zeros stays as it is. #}
{% block globals %}
{% from "reduce/team.wgsl" import across_team with context %}
{{ across_team("team_max", "f32", "max") }}
{{ across_team("team_sum", "f32", "add_f32") }}
{% endblock %}
{% block work %}
{% from "reduce/team.wgsl" import each_value, lanes_to_one with context %}
  var highest = {{ x.type }}();
{% call each_value(load=true) %}highest = max(highest, abs(value));{% endcall %}
  let peak = team_max({{ lanes_to_one("max", "highest") }}, first, member);
  let factor = bitcast<f32>((254u - clamp(bitcast<u32>(peak) >> 23u, 1u, 253u)) << 23u);
  var sum = {{ x.type }}();
{% call each_value() %}let scaled = value * factor; sum += {{ "abs(scaled)" if power == 1 else "scaled * scaled" }};{% endcall %}
  let total = team_sum({{ lanes_to_one("add_f32", "sum") }}, first, member);
  let scale = select({{ "reciprocal_f32" if power == 1 else "rsqrt_f32" }}(total), 1.0, equal_f32(total, 0.0));
  if !live { return; }
{% call each_value() %}{{ y.write("row", "column", "(value * factor) * scale") }};{% endcall %}
{% endblock %}
