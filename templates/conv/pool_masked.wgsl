{% extends "conv/pool.wgsl" %}
{# The largest value of a window, each of whose lines ends at the first zero of a flat `mask`. #}
{% block begin %}
  var best = -3.4028234e38;
  let plane = {% for size in kernel %}{{ x.extent(loop.index0 + 2) }} * {% endfor %}1u;
  let mask_start = ((at[0] * {{ x.extent(1) }} + at[1]) * plane) % {{ planes }};
{% endblock %}
{% block take %}
    var place = 0u;
{% for size in kernel %}
    place = place * {{ x.extent(loop.index0 + 2) }} + source[{{ loop.index0 + 2 }}];
{% endfor %}
    if {{ "place > 0u && " if kernel | length > 1 else "" }}{{ mask.at("mask_start + place") }} == 0 { break; }
    best = select(best, value, greater_f32(value, best));
{% endblock %}
{% block end %}
  return best;
{% endblock %}
