{% extends "base/per_element.wgsl" %}
{% block element %}
  var source: {{ indices.Index }};
{% for i in range(indices.rank) %}
  source[{{ i }}] = at[{{ i if i < axis else i + 1 }}];
{% endfor %}
  let index = i64_to_index({{ indices.read("source") }});
  let hot = u32(index) + select(0u, {{ out.extent(axis) }}, index < 0) == at[{{ axis }}];
  return {{ values.at("u32(hot)") }};
{% endblock %}
