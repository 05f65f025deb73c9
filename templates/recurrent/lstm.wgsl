{% extends "recurrent/recurrence.wgsl" %}
{# The gates are input, output, forget and candidate; the first three may peep at the cell. #}
{% block step %}
{% macro gate(number) -%}
  activate_f(clipped(gate_input(time, {{ number }}u, unit){{ " + cell * " ~ peepholes.at("direction", "%du * HIDDEN + unit" % number) if peepholes else "" }}))
{%- endmacro %}
    multiply(thread, running, STATE, 0u, 4u);
    for (var unit = first_unit; unit < end_own; unit += {{ threads }}u) {
      var cell = recall(extra(unit));
      let admit = {{ gate(0) }};
      let retain = {{ "1.0 - admit" if input_forget else gate(2) }};
      cell = retain * cell + admit * activate_g(clipped(gate_input(time, 3u, unit)));
      keep(extra(unit), cell);
      emit(time, unit, {{ gate(1) }} * activate_h(cell));
    }
{% endblock %}
