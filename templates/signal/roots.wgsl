{% extends "base/per_element.wgsl" %}
{# exp(-2 pi i * row * column / turn), or its conjugate for the inverse transform. #}
{% block element %}
  let sin_cos = sin_cos_of_turn(at[0] * at[1], {{ turn }});
  return select({{ "" if inverse else "-" }}sin_cos.x, sin_cos.y, at[2] == 0u);
{% endblock %}
