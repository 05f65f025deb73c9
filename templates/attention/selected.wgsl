{% extends "base/kernel.wgsl" %}
{# A workgroup takes one head of one query through the keys that were selected for it, a key for
   each thread at a time. A running maximum and denominator join the rounds, and the sources. #}
{% set held = (depth + threads - 1) // threads %}
{% block globals %}
var<workgroup> query: array<f32, {{ depth }}>;
var<workgroup> scores: array<f32, {{ threads }}>;
var<workgroup> taken: array<u32, {{ threads }}>;
const none = 0xffffffffu;
{% endblock %}
{% block body %}
  let heads = {{ q.extent(1) }};
  let token = group / heads;
  let head = group % heads;
  for (var d = thread; d < {{ depth }}u; d += {{ threads }}u) { query[d] = {{ q.at("token", "head", "d") }}; }
  var top = {{ sink.at("head") if sink else "-3.0e38" }};
  var total = {{ "1.0" if sink else "0.0" }};
  var sums: array<f32, {{ held }}>;

{% for keys, values, entries, places in sources %}
  for (var first = 0u; first < {{ places.extent(1) }}; first += {{ threads }}u) {
    let entry = u32({{ entries.at("token") }});
    let key_head = head / (heads / {{ keys.extent(1) }});
    var place = none;
    if first + thread < {{ places.extent(1) }} { place = u32({{ places.at("token", "first + thread") }}); }
    workgroupBarrier();
    if place < {{ keys.extent(2) }} {
      var score = 0.0;
      for (var d = 0u; d < {{ depth }}u; d++) { score += query[d] * {{ keys.at("entry", "key_head", "place", "d") }}; }
      scores[thread] = {{ "%s * tanh_f32(%s * score / %s)" % (softcap, scale, softcap) if softcap else scale ~ " * score" }};
    } else {
      place = none;
    }
    taken[thread] = place;
    workgroupBarrier();

    let before = top;
    for (var i = 0u; i < {{ threads }}u; i++) { if taken[i] != none { top = max(top, scores[i]); } }
    let shrink = exp_nonpositive_f32(before - top);
    total *= shrink;
    for (var j = 0u; j < {{ held }}u; j++) { sums[j] *= shrink; }
    for (var i = 0u; i < {{ threads }}u; i++) {
      if taken[i] == none { continue; }
      let weight = exp_nonpositive_f32(scores[i] - top);
      total += weight;
      for (var j = 0u; j < {{ held }}u; j++) {
        sums[j] += weight * {{ values.at("entry", "key_head", "taken[i]", "min(thread + j * %du, %du)" % (threads, depth - 1)) }};
      }
    }
  }
{% endfor %}

  for (var d = thread; d < {{ depth }}u; d += {{ threads }}u) {
    {{ y.write("token", "head", "d", "select(sums[d / %du] / total, 0.0, total == 0.0)" % threads) }};
  }
{% endblock %}
