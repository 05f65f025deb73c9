{% extends "base/per_element.wgsl" %}
{# A sum of cosines: the k-th of `weights` is for the one that turns k times in `period`. #}
{% block element %}
  if {{ period }} == 0u { return nan_f32(); }
  var sum = 0.0;
{% for weight in weights[1:] %}
  sum += {{ weight }} * sin_cos_of_turn({{ loop.index }}u * at[0], {{ period }}).y;
{% endfor %}
  return sum + {{ weights[0] }};
{% endblock %}
