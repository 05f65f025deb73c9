{% extends "base/kernel.wgsl" %}
{# One query against a slice of the keys. A thread scores one key; then teams of threads, one
   thread for each four values of depth, weigh their share of the values with a maximum of their own. #}
{% set key_quads, value_quads = (depths[0] + 3) // 4, (depths[1] + 3) // 4 %}
{% set teams = threads // value_quads %}
{% block globals %}
{% from "attention/attention_parts.wgsl" import scoring, finishing, slicing with context %}
{{ scoring() }}
{{ finishing() }}
{{ slicing() }}
var<workgroup> own_query: array<vec4<f32>, {{ key_quads }}>;
var<workgroup> scores: array<f32, {{ threads }}>;
var<workgroup> team_values: array<vec4<f32>, {{ threads }}>;
var<workgroup> team_statistics: array<vec2<f32>, {{ teams }}>;
{% endblock %}
{% block body %}
  let slice = group % {{ slices }};
  let row = group / {{ slices }};
  let head = row % {{ q.extent(1) }};
  let query = row / {{ q.extent(1) }} % {{ q.extent(2) }};
  let batch = row / {{ q.extent(1) }} / {{ q.extent(2) }};
  let key_head = head / {{ sharing }};
  let team = thread / {{ value_quads }}u;
  let quad = thread % {{ value_quads }}u;
  for (var i = thread; i < {{ key_quads }}u; i += {{ threads }}u) { own_query[i] = q_quad(batch, head, query, i); }

  var peak = FLOOR;
  var total = 0.0;
  var weighted = vec4<f32>();
  let span = (keys_end(query) - keys_start(query) + {{ slices }} - 1u) / {{ slices }};
  let start = keys_start(query) + slice * span;
  let end = min(start + span, keys_end(query));
  for (var first = start; first < end; first += {{ threads }}u) {
    workgroupBarrier();
    let count = min(end - first, {{ threads }}u);
    if thread < count {
      var products = vec4<f32>();
{% for i in range(key_quads) %}
      products += own_query[{{ i }}] * k_quad(batch, key_head, first + thread, {{ i }}u);
{% endfor %}
      scores[thread] = adjust(dot(products, vec4(1.0)), batch, head, query, first + thread);
    }
    workgroupBarrier();
    if team < {{ teams }}u {
      let old_peak = peak;
      for (var i = team; i < count; i += {{ teams }}u) { peak = max(peak, scores[i]); }
      let rescale = exp_nonpositive_f32(old_peak - peak);
      total *= rescale;
      weighted *= rescale;
      // Four keys a turn, so that their loads overlap.
      for (var i = team; i < count; i += {{ 4 * teams }}u) {
{% for j in range(4) %}
        let at{{ j }} = min(i + {{ j * teams }}u, count - 1u);
        let value{{ j }} = v_quad(batch, key_head, first + at{{ j }}, quad);
{% endfor %}
{% for j in range(4) %}
        if i + {{ j * teams }}u < count {
          let share = weight(scores[at{{ j }}], peak);
          total += share;
          weighted += share * value{{ j }};
        }
{% endfor %}
      }
    }
  }

  team_values[thread] = weighted;
  if quad == 0u && team < {{ teams }}u { team_statistics[team] = vec2(peak, total); }
  workgroupBarrier();
  if team > 0u { return; }
  for (var i = 1u; i < {{ teams }}u; i++) { peak = max(peak, team_statistics[i].x); }
  total = 0.0;
  weighted = vec4<f32>();
  for (var i = 0u; i < {{ teams }}u; i++) {
    let rescale = exp_nonpositive_f32(team_statistics[i].x - peak);
    total += rescale * team_statistics[i].y;
    weighted += rescale * team_values[i * {{ value_quads }}u + quad];
  }
  finish_slice(slice, batch, head, query, quad, weighted, peak, total);
{% endblock %}
