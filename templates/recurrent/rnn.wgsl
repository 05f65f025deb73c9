{% extends "recurrent/recurrence.wgsl" %}
{% block step %}
    if running { multiply(thread, STATE, 0u, 1u); }
    settle();
    for (var unit = first_unit; unit < HIDDEN; unit += {{ threads }}u) {
      emit(time, unit, activate_f(clipped(gate_input(time, 0u, unit))));
    }
{% endblock %}
