{% extends "base/per_element.wgsl" %}
{# A region is [y1, x1, y2, x2] in parts of the image, and its corners are sampled exactly. #}
{% block element %}
  let image = u32({{ images.at("at[0]") }});
  if image >= {{ x.extent(0) }} {
    {{ no_such_image }};
    return 0.0;
  }
{% for name in ("row", "column") %}
{% set i = loop.index0 %}
  var {{ name }}: f32;
  {
    let first = {{ rois.at("at[0]", "%du" % i) }};
    let last = {{ rois.at("at[0]", "%du" % (i + 2)) }};
    let reach = f32({{ x.extent(i + 2) }}) - 1.0;
    let steps = {{ out.extent(i + 2) }} - 1u;
    let inner = first * reach + f32(at[{{ i + 2 }}]) * div_f32((last - first) * reach, f32(max(steps, 1u)));
    {{ name }} = select(select(inner, last * reach, at[{{ i + 2 }}] == steps), 0.5 * (first + last) * reach, steps == 0u);
    if !less_equal_f32(0.0, {{ name }}) | !less_equal_f32({{ name }}, reach) { return {{ outside }}; }
  }
{% endfor %}
  let low = vec2u(floor(vec2(row, column)));
  let high = vec2u(ceil(vec2(row, column)));
  let share = vec2(row, column) - vec2f(low);
{% if nearest %}
  let near = select(low, high, share >= vec2(0.5));
  return {{ x.at("image", "at[1]", "near.x", "near.y") }};
{% else %}
{% for name, line in (("top", "low.x"), ("bottom", "high.x")) %}
  let {{ name }}_left = {{ x.at("image", "at[1]", line, "low.y") }};
  let {{ name }} = {{ name }}_left + ({{ x.at("image", "at[1]", line, "high.y") }} - {{ name }}_left) * share.y;
{% endfor %}
  return top + (bottom - top) * share.x;
{% endif %}
{% endblock %}
