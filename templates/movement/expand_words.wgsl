{% extends "base/per_thread.wgsl" %}
{# Stores a broadcast of bytes whose rows are whole words of the input. #}
{% block work %}
  {{ y.write("index", words.at("index")) }};
{% endblock %}
