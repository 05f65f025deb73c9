{% extends "conv/pool.wgsl" %}
{% block begin %}
  var sum = 0.0;
{% endblock %}
{% block take %}
    sum += value;
{% endblock %}
{% block end %}
  return sum;
{% endblock %}
