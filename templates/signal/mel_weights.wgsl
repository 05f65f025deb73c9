{% extends "base/per_element.wgsl" %}
{# Each column is a triangle over three neighbouring `edges`, which are rows. #}
{% block element %}
  let row = i32(at[0]);
  let peak = {{ edges.at("at[1] + 1u") }};
  if row == peak { return 1.0; }
  let foot = {{ edges.at("at[1] + select(0u, 2u, row > peak)") }};
  if abs(row - peak) >= abs(foot - peak) { return 0.0; }
  return div_f32(f32(row - foot), f32(peak - foot));
{% endblock %}
