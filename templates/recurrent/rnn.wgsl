{% extends "recurrent/recurrence.wgsl" %}
{% block step %}
    multiply(thread, running, STATE, 0u, 1u);
    for (var unit = first_unit; unit < end_own; unit += {{ threads }}u) {
      emit(time, unit, activate_f(clipped(gate_input(time, 0u, unit))));
    }
{% endblock %}
