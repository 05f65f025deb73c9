{% extends "base/per_element.wgsl" %}
{# Row `axis` of the output holds that coordinate of each row-major position in `extents`. #}
{% block element %}
  var rest = {{ positions.at("at[1]") }};
{% for axis in range(extents | length - 1, 0, -1) %}
  if at[0] == {{ axis }}u { return u32_to_i64(rest % {{ extents[axis] }}); }
  rest /= {{ extents[axis] }};
{% endfor %}
  return u32_to_i64(rest);
{% endblock %}
