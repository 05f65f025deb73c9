{% extends "base/per_element.wgsl" %}
{# The fields of `bits` that lie end to end along the last axis of `bytes`, lowest bit first. #}
{% block element %}
  var source = at;
  let start = at[{{ bytes.rank - 1 }}] * {{ bits }}u;
  source[{{ bytes.rank - 1 }}] = start / 8u;
  let low = {{ bytes.read("source") }};
  source[{{ bytes.rank - 1 }}] = (start + {{ bits - 1 }}u) / 8u;
  return extractBits(low | ({{ bytes.read("source") }} << 8u), start % 8u, {{ bits }}u);
{% endblock %}
