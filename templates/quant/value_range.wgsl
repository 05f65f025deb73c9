{% extends "base/kernel.wgsl" %}
{# Each workgroup finds the range of its share of `x`, widened to hold zero. A range is kept as
   (-least, most), so that one maximum joins two of them. #}
{% block globals %}
var<workgroup> members: array<vec2<f32>, {{ threads }}>;
var<workgroup> leaders: array<vec2<f32>, {{ min(threads, 16) }}>;

// The four values that share a word of codes. Past the end, the last ones repeat.
fn quad_at(word: u32) -> vec4<f32> {
{% if x.lanes == 4 %}
  return {{ x.at("min(word * 4u, %s - 4u)" % x.extent(0)) }};
{% else %}
  return vec4({% for i in range(4) %}{{ x.at("min(word * 4u + %du, %s - 1u)" % (i, x.extent(0))) }}{{ "" if loop.last else ", " }}{% endfor %});
{% endif %}
}

fn range_of_words(first: u32, stride: u32) -> vec2<f32> {
  var least = vec4<f32>();
  var most = vec4<f32>();
  // Four loads at a time, so that their latencies overlap.
  for (var word = first; word < {{ words }}; word += 4u * stride) {
    for (var i = 0u; i < 4u; i++) {
      let quad = quad_at(word + i * stride);
      least = min(least, quad);
      most = max(most, quad);
    }
  }
  let pairs = max(vec4(-least.xy, most.xy), vec4(-least.zw, most.zw));
  return max(pairs.xz, pairs.yw);
}

fn range_of_workgroup(own: vec2<f32>, thread: u32) -> vec2<f32> {
{% set leading = min(threads, 16) %}
  members[thread] = own;
  workgroupBarrier();
  var range = own;
  if thread < {{ leading }}u {
    for (var i = 1u; i < {{ threads // leading }}u; i++) { range = max(range, members[i * {{ leading }}u + thread]); }
    leaders[thread] = range;
  }
  workgroupBarrier();
  for (var i = 0u; i < {{ leading }}u; i++) { range = max(range, leaders[i]); }
  return range;
}
{% endblock %}
{% block body %}
  let own = range_of_words(group * {{ threads }}u + thread, u.groups * {{ threads }}u);
  let range = range_of_workgroup(own, thread);
  if thread < 2u { {{ ranges.write("group", "thread", "range[thread]") }}; }
{% endblock %}
