{% extends "recurrent/recurrence.wgsl" %}
{# The gates are update, reset and candidate. The reset gate damps either the candidate's sum and
   `candidate_bias`, or the state before it is multiplied, which takes a second product. #}
{% block step %}
{% set reset = "activate_f(clipped(gate_input(time, 1u, unit)))" %}
    multiply(thread, running, STATE, 0u, {{ 3 if linear_before_reset else 2 }}u);
{% if not linear_before_reset %}
    for (var unit = first_unit; unit < end_own; unit += {{ threads }}u) {
      keep(extra(unit), {{ reset }} * recall(STATE + unit));
    }
    settle();
    multiply(thread, running, EXTRA, 2u, 3u);
{% endif %}
    for (var unit = first_unit; unit < end_own; unit += {{ threads }}u) {
      let update = activate_f(clipped(gate_input(time, 0u, unit)));
      let remembered = recalled(2u, unit){{ " + " ~ candidate_bias.at("direction", "unit") if candidate_bias else "" }};
      let candidate = activate_g(clipped(incoming(time, 2u, unit) + {{ reset ~ " * " if linear_before_reset else "" }}remembered));
      emit(time, unit, (1.0 - update) * candidate + update * recall(STATE + unit));
    }
{% endblock %}
