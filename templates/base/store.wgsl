{% extends "base/per_thread.wgsl" %}
{# Evaluates an expression into a buffer, and maybe a `twin` of the same size into another. A thread
   owns a whole word of a packed type. #}
{% block work %}
{% for source, target in [(x, y)] + ([twin] if twin else []) %}
{% if source.lanes == 4 %}
  {{ target.write("index * 4u", source.at("index * 4u")) }};
{% elif stored.bits >= 32 %}
  {{ target.write("index", source.at("index")) }};
{% else %}
{% set per_word, word = 32 // stored.bits, "word" if loop.first else "twin_word" %}
  var {{ word }} = 0u;
  for (var i = index * {{ per_word }}u; i < min((index + 1u) * {{ per_word }}u, {{ source.extent(0) }}); i++) {
    {{ word }} |= encode_{{ stored.name }}({{ source.at("i") }}) << (i % {{ per_word }}u * {{ stored.bits }}u);
  }
  {{ target.write("index", word) }};
{% endif %}
{% endfor %}
{% endblock %}
