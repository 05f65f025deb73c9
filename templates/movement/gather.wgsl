{% extends "base/per_element.wgsl" %}
{# The output's axes are those of `x`, with `axis` replaced by all the axes of `indices`. #}
{% block element %}
{% from "movement/index.wgsl" import checked_index with context %}
  var pick: {{ indices.Index }};
{% for i in range(indices.rank) %}
  pick[{{ i }}] = at[{{ axis + i }}];
{% endfor %}
{% if indices.kind != "u32" %}
{{ checked_index("index", indices.read("pick"), x.extent(axis)) }}
{% else %}
  let index = {{ indices.read("pick") }};
{% endif %}
  var source: {{ x.Index }};
{% for i in range(x.rank) %}
  source[{{ i }}] = {{ "index" if i == axis else "at[%d]" % (i if i < axis else i + indices.rank - 1) }};
{% endfor %}
  return {{ x.read("source") }};
{% endblock %}
