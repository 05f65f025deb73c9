{% extends "conv/pool.wgsl" %}
{# With `after`, padding counts towards the divisor, but what ceil_mode adds past it does not. #}
{% block begin %}
  var sum = {{ x.type }}();
  var count = 0u;
{% endblock %}
{% block take %}
    sum = {{ x.by_lane("add_%s(sum#, value#)" % x.kind) }};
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
  return {{ x.by_lane("div_%s(sum#, u32_to_%s(max(count, 1u)))" % (x.kind, x.kind)) }};
{% endblock %}
