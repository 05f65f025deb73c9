{% extends "base/per_thread.wgsl" %}
{# The second pass of Split-K. It adds the slices in order, so every run gives the same bits. #}
{% block work %}
  let row = index * {{ y.lanes }}u / {{ y.extent(1) }};
  let column = index * {{ y.lanes }}u % {{ y.extent(1) }};
  var sum = {{ sums.type }}();
  // Eight loads a turn, so that they overlap.
  for (var first = 0u; first < {{ sums.extent(0) }}; first += 8u) {
{% for i in range(8) %}
    let part{{ i }} = {{ sums.at("min(first + %du, %s - 1u)" % (i, sums.extent(0)), "row", "column") }};
{% endfor %}
{% for i in range(8) %}
    sum += select({{ sums.type }}(), part{{ i }}, first + {{ i }}u < {{ sums.extent(0) }});
{% endfor %}
  }
  {{ y.write("row", "column", "sum") }};
{% endblock %}
