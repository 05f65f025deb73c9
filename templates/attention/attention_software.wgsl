{% extends "base/per_thread.wgsl" %}
{# Attention on an adapter that runs on the CPU: a thread takes `block` queries through all keys,
   one key at a time. Only the loop over keys is written out along the depth, as constant indices
   keep its arrays out of the slow, gathering loads. #}
{% set key_quads, value_quads = (depths[0] + 3) // 4, (depths[1] + 3) // 4 %}
{% block globals %}
{% from "attention/attention_parts.wgsl" import scoring, finishing with context %}
{{ scoring() }}
{{ finishing() }}
{% endblock %}
{% block work %}
  let blocks = ({{ q.extent(2) }} + {{ block - 1 }}u) / {{ block }}u;
  let first = index % blocks * {{ block }}u;
  let head = index / blocks % {{ q.extent(1) }};
  let batch = index / blocks / {{ q.extent(1) }};
  let key_head = head / {{ sharing }};
  var queries: array<vec4<f32>, {{ block * key_quads }}>;
  for (var i = 0u; i < {{ block * key_quads }}u; i++) {
    queries[i] = q_quad(batch, head, first + i / {{ key_quads }}u, i % {{ key_quads }}u);
  }

  var peaks = array({% for i in range(block) %}FLOOR, {% endfor %});
  var totals: array<f32, {{ block }}>;
  var weighted: array<vec4<f32>, {{ block * value_quads }}>;
  let end = keys_end(first + {{ block - 1 }}u);
  for (var key = keys_start(first); key < end; key++) {
{% for j in range(key_quads) %}
    let k{{ j }} = k_quad(batch, key_head, key, {{ j }}u);
{% endfor %}
{% for j in range(value_quads) %}
    let v{{ j }} = v_quad(batch, key_head, key, {{ j }}u);
{% endfor %}
{% for i in range(block) %}
    {
      let products = {% for j in range(key_quads) %}queries[{{ i * key_quads + j }}] * k{{ j }}{{ "" if loop.last else " + " }}{% endfor %};
      let score = adjust(dot(products, vec4(1.0)), batch, head, first + {{ i }}u, key);
      let peak = max(peaks[{{ i }}], score);
      let rescale = exp_nonpositive_f32(peaks[{{ i }}] - peak);
      let share = weight(score, peak);
      peaks[{{ i }}] = peak;
      totals[{{ i }}] = totals[{{ i }}] * rescale + share;
{% for j in range(value_quads) %}
      weighted[{{ i * value_quads + j }}] = weighted[{{ i * value_quads + j }}] * rescale + share * v{{ j }};
{% endfor %}
    }
{% endfor %}
  }

  let own_quads = min({{ block }}u, {{ q.extent(2) }} - first) * {{ value_quads }}u;
  for (var i = 0u; i < own_quads; i++) {
    let own = i / {{ value_quads }}u;
    finish(batch, head, first + own, i % {{ value_quads }}u, weighted[i], peaks[own], totals[own]);
  }
{% endblock %}
