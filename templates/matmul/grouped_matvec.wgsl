{% extends "matmul/matvec.wgsl" %}
{# Each row meets the matrix that `chosen` names for it, so the matrices are never gathered. #}
{% block b_value %}
  return {{ b.at("min(%s, %s - 1u)" % (chosen.at("batch"), b.extent(0)), "row", "column") }};
{% endblock %}
