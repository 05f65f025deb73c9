{% extends "per_thread.wgsl" %}
{# The second pass of Split-K. It adds the slices in order, so every run gives the same bits. #}
{% block work %}
  let row = index * {{ y.lanes }}u / {{ y.extent(1) }};
  let column = index * {{ y.lanes }}u % {{ y.extent(1) }};
  var sum = {{ sums.type }}();
  for (var slice = 0u; slice < {{ sums.extent(0) }}; slice++) {
    sum += {{ sums.at("slice", "row", "column") }};
  }
  {{ y.write("row", "column", "sum") }};
{% endblock %}
