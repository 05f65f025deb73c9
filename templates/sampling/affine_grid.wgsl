{% extends "base/per_element.wgsl" %}
{# One coordinate of a transformed point. Before that, the points span -1 to 1 on each axis. #}
{% block element %}
{% set rank = out.rank - 2 %}
{% set row = "at[%d]" % (rank + 1) %}
  var sum = 0.0;
{% for column in range(rank) %}
{% set here, extent = "f32(at[%d])" % (rank - column), "f32(%s)" % out.extent(rank - column) %}
{% if align_corners %}
  // As in onnxruntime, a single point stands at 1.
  let point{{ column }} = select(div_f32(2.0 * {{ here }} + 1.0 - {{ extent }}, {{ extent }} - 1.0), 1.0, {{ extent }} == 1.0);
{% else %}
  let point{{ column }} = div_f32(2.0 * {{ here }} + 1.0 - {{ extent }}, {{ extent }});
{% endif %}
  sum += point{{ column }} * {{ theta.at("at[0]", row, "%du" % column) }};
{% endfor %}
  return sum + {{ theta.at("at[0]", row, "%du" % rank) }};
{% endblock %}
