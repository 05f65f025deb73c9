{% extends "base/per_element.wgsl" %}
{# The element of `x` whose second coordinate is the label, or zero for the `ignored` label. #}
{% block element %}
  let label = {{ labels.read("at") }};
{% if ignored %}
  if equal_i64(label, {{ ignored.at() }}) { return {{ out.type }}(); }
{% endif %}
  if label.y != 0u || label.x >= {{ x.extent(1) }} {
    {{ out_of_range }};
    return {{ out.type }}();
  }
  var source: {{ x.Index }};
{% for axis in range(x.rank) %}
  source[{{ axis }}] = {{ "label.x" if axis == 1 else "at[%d]" % max(axis - 1, 0) }};
{% endfor %}
  return {{ x.read("source") }};
{% endblock %}
