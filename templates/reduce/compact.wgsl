{% extends "base/per_thread.wgsl" %}
{# `ranks` counts the chosen elements up to each one, so it rises exactly at those. #}
{% block work %}
  let rank = {{ ranks.at("index") }};
  var before = 0u;
  if index > 0u { before = {{ ranks.at("index - 1u") }}; }
  if rank != before { {{ chosen.write("before", "index") }}; }
  if index + 1u == {{ count }} { {{ total.write("rank") }}; }
{% endblock %}
