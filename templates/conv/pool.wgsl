{% extends "base/per_element.wgsl" %}
{# Runs `take` on the `value` at each `source` of a window that lies inside `x`. #}
{% block element %}
  var source = at;
{% for size in kernel %}
  let start{{ loop.index0 }} = i32(at[{{ loop.index0 + 2 }}] * {{ strides[loop.index0] }}) - {{ before[loop.index0] }};
{% endfor %}
{% block begin %}{% endblock %}
{% for size in kernel %}
{% set i = loop.index0 %}
{% if size <= 16 %}
  for (var tap = 0u; tap < {{ size }}u; tap++) {
{% else %}
  // Only the taps inside `x`: the padding can be of any size.
  let skipped = (u32(max(-start{{ i }}, 0)) + {{ dilations[i] }} - 1u) / {{ dilations[i] }};
  for (var tap = skipped; tap < min({{ size }}u, skipped + {{ x.extent(i + 2) }}); tap++) {
{% endif %}
    // A position before the start wraps round to one past the end.
    source[{{ i + 2 }}] = u32(start{{ i }}) + tap * {{ dilations[i] }};
    if source[{{ i + 2 }}] >= {{ x.extent(i + 2) }} { continue; }
{% endfor %}
    let value = {{ x.read("source") }};
{% block take %}{% endblock %}
  {{ "}" * kernel | length }}
{% block end %}{% endblock %}
{% endblock %}
