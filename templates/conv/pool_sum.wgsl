{% extends "conv/pool.wgsl" %}
{% block begin %}
  var sum = {{ x.type }}();
{% endblock %}
{% block take %}
    sum = add_{{ x.kind }}(sum, value);
{% endblock %}
{% block end %}
  return sum;
{% endblock %}
