{% extends "base/per_thread.wgsl" %}
{# Leaves in each row of `claims` one more than the number of the last update that names it.
   A maximum does not depend on the order in which threads arrive. #}
{% block work %}
  let row = {{ positions.at("index") }} - {{ first_row }};
  if row < {{ claims.extent(0) }} { atomicMax({{ claims.word("row") }}, index + 1u); }
{% endblock %}
