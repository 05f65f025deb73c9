{% extends "conv/pool.wgsl" %}
{# With `after`, padding counts towards the divisor, but what ceil_mode adds past it does not. #}
{% block begin %}
  var sum = 0.0;
  var count = 0u;
{% endblock %}
{% block take %}
    sum += value;
    count++;
{% endblock %}
{% block end %}
{% if after %}
  count = 1u;
{% for size in kernel %}
{% set i = loop.index0 %}
  let room{{ i }} = u32(i32({{ x.extent(i + 2) }}) + {{ after[i] }} - start{{ i }});
  count *= min({{ size }}u, (room{{ i }} + {{ dilations[i] }} - 1u) / {{ dilations[i] }});
{% endfor %}
{% endif %}
  return div_f32(sum, f32(max(count, 1u)));
{% endblock %}
