{% extends "base/kernel.wgsl" %}
{# Independent threads: `work` runs once for each `index` below `count`. #}
{% block body %}
  let index = group * {{ threads }}u + thread;
  if index >= {{ count }} { return; }
{% block work %}{% endblock %}
{% endblock %}
