{% extends "base/per_element.wgsl" %}
{% block element %}
  let steps = u32(i64_to_index({{ lengths.at("at[%d]" % (1 - time_axis)) }}));
  if steps > {{ x.extent(time_axis) }} {
    {{ out_of_range }};
    return {{ out.type }}();
  }
  var source = at;
  if at[{{ time_axis }}] < steps { source[{{ time_axis }}] = steps - 1u - at[{{ time_axis }}]; }
  return {{ x.read("source") }};
{% endblock %}
