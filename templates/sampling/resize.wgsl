{% extends "base/per_element.wgsl" %}
{# Finds `position<axis>`, where an element lies in `x`, for each axis that is resized. The steps
   are onnxruntime's and division is correctly rounded, so a whole position is hit exactly. #}
{% block element %}
  var source = at;
{% for axis in axes %}
{% set i, position = loop.index0, "position%d" % axis %}
{% set here, steps = "f32(at[%d])" % axis, "f32(%s - 1u)" % out.extent(axis) %}
{% set single = out.extent(axis) ~ " == 1u" %}
{% set centred = "div_f32(%s + 0.5, %s)" % (here, scales[i]) %}
  let last{{ axis }} = f32({{ x.extent(axis) }} - 1u);
{% if transformation == "asymmetric" %}
  let {{ position }} = div_f32({{ here }}, {{ scales[i] }});
{% elif transformation == "half_pixel" %}
  let {{ position }} = {{ centred }} - 0.5;
{% elif transformation == "half_pixel_symmetric" %}
  let {{ position }} = {{ shifts[i] }} + ({{ centred }} - 0.5);
{% elif transformation == "pytorch_half_pixel" %}
  let {{ position }} = select({{ centred }} - 0.5, 0.0, {{ single }});
{% elif transformation == "tf_half_pixel_for_nn" %}
  let {{ position }} = select({{ centred }}, {{ here }}, {{ scales[i] }} == 1.0);
{% elif transformation == "align_corners" %}
  let {{ position }} = div_f32({{ here }} * last{{ axis }}, max({{ steps }}, 1.0));
{% else %}
  let {{ position }} = select(
    {{ starts[i] }} * last{{ axis }} + div_f32({{ here }} * ({{ ends[i] }} - {{ starts[i] }}) * last{{ axis }}, {{ steps }}),
    0.5 * ({{ starts[i] }} + {{ ends[i] }}) * last{{ axis }},
    {{ single }},
  );
  if {{ position }} < 0.0 || {{ position }} > last{{ axis }} { return {{ outside.at() }}; }
{% endif %}
{% endfor %}
{% block sample %}{% endblock %}
{% endblock %}
