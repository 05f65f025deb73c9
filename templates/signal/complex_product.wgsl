{% extends "base/per_element.wgsl" %}
{# The last axis holds the real and the imaginary part. #}
{% block element %}
{% set part = out.rank - 1 %}
  var other = at;
  other[{{ part }}] = 1u - at[{{ part }}];
  let own = vec2({{ a.read("at") }}, {{ b.read("at") }});
  let rest = vec2({{ a.read("other") }}, {{ b.read("other") }});
  return select(own.x * rest.y + rest.x * own.y, own.x * own.y - rest.x * rest.y, at[{{ part }}] == 0u);
{% endblock %}
