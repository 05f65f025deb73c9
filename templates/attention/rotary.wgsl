{% extends "base/per_element.wgsl" %}
{# Rotates pairs along the depth of [batch, head, position, depth]. If it is `partial`, the rest
   passes through. Nothing returns between the loads, so they can all be under way at once. #}
{% block element %}
{% set wide = out.lanes == 4 %}
  let own = {{ x.read("at") }};
{% if partial %}
  if at[3] >= 2u * {{ half }} { return own; }
{% endif %}
{% if interleaved %}
  let second = {{ "vec4(false, true, false, true)" if wide else "at[3] % 2u == 1u" }};
  let pair = at[3] / 2u;
  let other = {{ "own.yxwz" if wide else x.at("at[0]", "at[1]", "at[2]", "at[3] ^ 1u") }};
{% else %}
  let second = at[3] >= {{ half }};
  let pair = select(at[3], at[3] - {{ half }}, second);
  let other = {{ x.at("at[0]", "at[1]", "at[2]", "select(pair + %s, pair, second)" % half) }};
{% endif %}
  let position = u32({{ positions.at("at[0]", "at[2]", "pair & ~3u" if wide else "pair") }}{{ ".x" * wide }});
  let row = min(position, {{ cos.extent(0) }} - 1u);
{% for name, table in [("cosine", cos), ("sine", sin)] %}
{% if wide and interleaved %}
  let {{ name }}s = {{ table.at("row", "pair & ~3u") }};
  let {{ name }} = select({{ name }}s.xxyy, {{ name }}s.zzww, pair % 4u == 2u);
{% else %}
  let {{ name }} = {{ table.at("row", "pair") }};
{% endif %}
{% endfor %}
  if position >= {{ cos.extent(0) }} { {{ out_of_range }}; }
  let turned = other * sine;
  return own * cosine + select(-turned, turned, second);
{% endblock %}
