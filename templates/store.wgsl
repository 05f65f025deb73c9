{% extends "per_thread.wgsl" %}
{# Evaluates an expression into a buffer. A thread owns a whole word of a packed type. #}
{% block work %}
{% if stored.bits >= 32 %}
  {{ y.write("index", x.at("index")) }};
{% else %}
{% set per_word = 32 // stored.bits %}
  var word = 0u;
  let first = index * {{ per_word }}u;
  for (var i = first; i < min(first + {{ per_word }}u, {{ x.extent(0) }}); i++) {
    word |= encode_{{ stored.name }}({{ x.at("i") }}) << ((i - first) * {{ stored.bits }}u);
  }
  {{ y.write("index", "word") }};
{% endif %}
{% endblock %}
