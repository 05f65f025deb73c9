{% extends "base/kernel.wgsl" %}
{# Greedy non-maximum suppression, a workgroup for each class of each batch. Candidates come by
   falling score, a block at a time. All threads test a block against the boxes selected so far and
   against itself; then one thread settles it from those bits. `y` gets each box's number plus 1. #}
{% block globals %}
{% from "reduce/rounds.wgsl" import rounds with context %}
{{ rounds() }}
struct Box { low: vec2<f32>, high: vec2<f32> }

var<workgroup> suppressed: atomic<u32>;
// For each candidate, a bit for each earlier one of its block that it overlaps.
var<workgroup> rivals: array<atomic<u32>, {{ block }}>;
var<workgroup> selected: u32;
var<workgroup> finished: u32;

fn box_at(batch: u32, number: u32) -> Box {
  let a = vec2({{ boxes.at("batch", "number", "0u") }}, {{ boxes.at("batch", "number", "1u") }});
  let b = vec2({{ boxes.at("batch", "number", "2u") }}, {{ boxes.at("batch", "number", "3u") }});
  return {{ "Box(a - b * 0.5, a + b * 0.5)" if centred else "Box(min(a, b), max(a, b))" }};
}

// Boxes on a grid often overlap by just the threshold, so no product may fuse into a sum.
fn area(sides: vec2<f32>) -> f32 { return opaque_f32(sides.x * sides.y, {{ zero }}); }

fn overlaps(a: Box, b: Box) -> bool {
  let sides = min(a.high, b.high) - max(a.low, b.low);
  let both = area(sides);
  if any(sides <= vec2(0.0)) || both <= 0.0 { return false; }
  let total = opaque_f32(area(a.high - a.low) + area(b.high - b.low), {{ zero }});
  return greater_f32(div_f32(both, total - both), {{ most_overlap.at() }});
}

fn is_candidate(row: u32, rank: u32) -> bool {
  if rank >= {{ ranking.extent(1) }} { return false; }
{% if least_score %}
  return greater_f32({{ scores.at("row", ranking.at("row", "rank")) }}, {{ least_score.at() }});
{% else %}
  return true;
{% endif %}
}
{% endblock %}
{% block body %}
  let batch = group / {{ classes }};
  let own = thread % {{ block }}u;
  let helper = thread / {{ block }}u;
  if thread == 0u { selected = {{ counts.at("group") }}; }
  let start = begin_round(group, thread);
  let end = min(start + {{ span }}, ({{ ranking.extent(1) }} + {{ block - 1 }}u) / {{ block }}u) * {{ block }}u;
  for (var first = start * {{ block }}u; first < end; first += {{ block }}u) {
    if is_candidate(group, first + own) {
      let box = box_at(batch, {{ ranking.at("group", "first + own") }});
      for (var i = helper; i < selected; i += {{ threads // block }}u) {
        if overlaps(box, box_at(batch, {{ y.at("group", "i") }} - 1u)) {
          atomicOr(&suppressed, 1u << own);
          break;
        }
      }
      for (var i = helper; i < own; i += {{ threads // block }}u) {
        if overlaps(box, box_at(batch, {{ ranking.at("group", "first + i") }})) { atomicOr(&rivals[own], 1u << i); }
      }
    } else {
      atomicOr(&suppressed, 1u << own);
    }
    workgroupBarrier();
    if thread == 0u {
      let lost = atomicExchange(&suppressed, 0u);
      var taken = 0u;
      for (var i = 0u; i < {{ block }}u; i++) {
        let beaten = (atomicExchange(&rivals[i], 0u) & taken) | (lost & (1u << i));
        if beaten == 0u && selected < {{ y.extent(1) }} {
          {{ y.write("group", "selected", ranking.at("group", "first + i") ~ " + 1u") }};
          taken |= 1u << i;
          selected++;
        }
      }
      {{ counts.write("group", "selected") }};
      finished = u32(selected == {{ y.extent(1) }});
{% if least_score %}
      // A NaN comes first, and is no candidate, but says nothing of the scores after it.
      finished |= u32(less_equal_f32({{ scores.at("group", ranking.at("group", "min(first + %du, %s - 1u)" % (block, ranking.extent(1)))) }}, {{ least_score.at() }}));
{% endif %}
    }
    storageBarrier();
    if workgroupUniformLoad(&finished) != 0u { break; }
  }
{% endblock %}
