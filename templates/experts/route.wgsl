{% extends "base/kernel.wgsl" %}
{# A workgroup a token. Each expert counts those that beat it, which is its place in the ranking. #}
{% block globals %}
var<workgroup> scores: array<f32, {{ experts }}>;
var<workgroup> best: array<u32, {{ count }}>;

fn share(token: u32, expert: u32) -> f32 {
  return {{ shares.at("token", "expert") if shares else "exp_f32(scores[expert] - scores[best[0]])" }};
}

// Any two have an order, even NaNs, so that every place is taken once.
fn sort_key(score: f32) -> i32 {
  let magnitude = bitcast<i32>(score) & 0x7fffffff;
  return select(magnitude, -magnitude, bitcast<i32>(score) < 0);
}
{% endblock %}
{% block body %}
  for (var i = thread; i < {{ experts }}u; i += {{ threads }}u) { scores[i] = {{ logits.at("group", "i") }}; }
  workgroupBarrier();
  for (var i = thread; i < {{ experts }}u; i += {{ threads }}u) {
    let own = sort_key(scores[i]);
    var place = 0u;
    for (var other = 0u; other < {{ experts }}u; other++) {
      let key = sort_key(scores[other]);
      place += u32(key > own || (key == own && other > i));
    }
    if place < {{ count }}u { best[place] = i; }
  }
  workgroupBarrier();
  for (var place = thread; place < {{ count }}u; place += {{ threads }}u) {
{% if normalised or not shares %}
    var total = 0.0;
    for (var i = 0u; i < {{ count if normalised else experts }}u; i++) { total += share(group, {{ "best[i]" if normalised else "i" }}); }
    let weight = select(share(group, best[place]) / total, 0.0, total == 0.0);
{% else %}
    let weight = share(group, best[place]);
{% endif %}
    {{ chosen.write("group", "place", "best[place]") }};
    {{ weights.write("group", "place", "weight") }};
  }
{% endblock %}
