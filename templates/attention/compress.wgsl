{% extends "base/per_element.wgsl" %}
{# Pools the rows of `keys` that each window names; a negative one is absent. With `gates`, the
   weights are their softmax, and each half of a window takes its own half of the channels. #}
{% block element %}
  var sum = 0.0;
  var total = 0.0;
{% if gates %}
  var top = -3.0e38;
{% endif %}
  for (var slot = 0u; slot < {{ windows.extent(1) }}; slot++) {
    let row = u32({{ windows.at("at[0]", "slot") }});
    if row >= {{ keys.extent(0) }} { continue; }
{% if gates %}
    let channel = at[1] + slot / {{ bias.extent(0) }} * {{ out.extent(1) }};
    let gate = {{ gates.at("row", "channel") }} + {{ bias.at("slot %% %s" % bias.extent(0), "channel") }};
    if !is_finite_f32(gate) {
      if is_negative_f32(gate) && !is_nan_f32(gate) { continue; }
      return 0.0;
    }
    let shrink = exp_nonpositive_f32(top - max(top, gate));
    top = max(top, gate);
    let weight = exp_nonpositive_f32(gate - top);
    sum = sum * shrink + weight * {{ keys.at("row", "channel") }};
    total = total * shrink + weight;
{% else %}
    sum += {{ keys.at("row", "at[1]") }};
    total += 1.0;
{% endif %}
  }
  return select(sum / total, 0.0, total == 0.0);
{% endblock %}
