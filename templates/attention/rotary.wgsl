{% extends "base/per_element.wgsl" %}
{# Rotates pairs along the depth of [batch, head, position, depth]. The rest passes through. #}
{% block element %}
  let own = {{ x.read("at") }};
  if at[3] >= 2u * {{ half }} { return own; }
{% if interleaved %}
  let second = at[3] % 2u == 1u;
  let pair = at[3] / 2u;
  let other = at[3] ^ 1u;
{% else %}
  let second = at[3] >= {{ half }};
  let pair = select(at[3], at[3] - {{ half }}, second);
  let other = select(pair + {{ half }}, pair, second);
{% endif %}
  let position = u32({{ "i64_to_index" if positions.kind == "i64" else "i32" }}({{ positions.at(*["at[0]", "at[2]", "pair"][:positions.rank]) }}));
  if position >= {{ cos.extent(0) }} {
    {{ out_of_range }};
    return 0.0;
  }
  let turned = {{ x.at("at[0]", "at[1]", "at[2]", "other") }} * {{ sin.at("position", "pair") }};
  return own * {{ cos.at("position", "pair") }} + select(-turned, turned, second);
{% endblock %}
