{% extends "base/per_element.wgsl" %}
{# Keeps what lies on one side of the diagonal `k` of the last two axes. #}
{% block element %}
  let diagonal = i32(at[{{ x.rank - 1 }}]) - i32(at[{{ x.rank - 2 }}]);
  if diagonal {{ "<" if upper else ">" }} i64_to_index({{ k.at() }}) { return {{ out.type }}(); }
  return {{ x.read("at") }};
{% endblock %}
