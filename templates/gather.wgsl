{% extends "per_element.wgsl" %}
{# The output's axes are those of `x`, with `axis` replaced by all the axes of `indices`. #}
{% block element %}
{% set picks = [] %}
{% for i in range(indices.rank) %}{% set _ = picks.append("at[%d]" % (axis + i)) %}{% endfor %}
  let extent = i32({{ x.extent(axis) }});
  let index = {{ "i64_to_index" if indices.kind == "i64" else "i32" }}({{ indices.at(*picks) }});
  if index < -extent || index >= extent {
    {{ out_of_range }};
    return {{ out.type }}();
  }
  var source: {{ x.Index }};
{% for i in range(x.rank) %}
  source[{{ i }}] = {{ "u32(select(index, index + extent, index < 0))" if i == axis else "at[%d]" % (i if i < axis else i + indices.rank - 1) }};
{% endfor %}
  return {{ x.read("source") }};
{% endblock %}
