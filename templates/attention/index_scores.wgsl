{% extends "base/per_element.wgsl" %}
{# For [token, compressed key]: the sum over the query's heads of their rectified products. #}
{% block element %}
  if i32(at[1]) >= {{ visible.at("at[0]") }} { return -infinity_f32(); }
  let entry = u32({{ entries.at("at[0]") }});
  var score = 0.0;
  for (var head = 0u; head < {{ q.extent(1) }}; head++) {
    var product = 0.0;
    for (var d = 0u; d < {{ q.extent(2) }}; d += {{ q.lanes }}u) {
      let terms = {{ q.at("at[0]", "head", "d") }} * {{ keys.at("entry", "at[1]", "d") }};
      product += {{ "dot(terms, vec4(1.0))" if q.lanes == 4 else "terms" }};
    }
    score += max(product, 0.0){{ " * " ~ weights.at("at[0]", "head") if weights else "" }};
  }
  return score * {{ scale }};
{% endblock %}
