{% extends "base/kernel.wgsl" %}
{# The first few items of a row, by one workgroup. Each thread finds the first of its own items.
   The k-th of those bounds the result, and seldom admits many more than k: they are listed, and
   ranked by counting. If the list overflows, its own k-th is a tighter bound. #}
{% block globals %}
{% from "reduce/sort_order.wgsl" import entries with context %}
var<workgroup> list: array<vec2<u32>, {{ room }}>;
var<workgroup> tightest: vec2<u32>;
var<workgroup> arrivals: atomic<u32>;
var<workgroup> arrived: u32;

{{ entries() }}
fn rank_of(entry: vec2<u32>, count: u32) -> u32 {
  var rank = 0u;
  for (var i = 0u; i < count; i++) { rank += u32(precedes(0u, list[i], entry)); }
  return rank;
}
{% endblock %}
{% block body %}
{% from "reduce/strided.wgsl" import each_item with context %}
  let k = {{ places.extent(1) }};
  var own = vec2(0xffffffffu);
{% call each_item(keys.extent(1), "entry_at(group, %s)") %}
  if precedes(0u, value, own) { own = value; }
{% endcall %}
  list[thread] = own;
  workgroupBarrier();
  if rank_of(own, {{ threads }}u) == k - 1u { tightest = own; }
  loop {
    let bound = workgroupUniformLoad(&tightest);
{% call each_item(keys.extent(1), "entry_at(group, %s)") %}
    if !precedes(0u, bound, value) {
      let slot = atomicAdd(&arrivals, 1u);
      if slot < {{ room }}u { list[slot] = value; }
    }
{% endcall %}
    workgroupBarrier();
    if thread == 0u { arrived = atomicExchange(&arrivals, 0u); }
    let count = workgroupUniformLoad(&arrived);
    let listed = min(count, {{ room }}u);
    for (var slot = thread; slot < listed; slot += {{ threads }}u) {
      let entry = list[slot];
      let rank = rank_of(entry, listed);
      if rank == k - 1u { tightest = entry; }
      if rank < k && listed == count {
        {{ values.write("group", "rank", x.at("group", "entry.y")) }};
        {{ places.write("group", "rank", "vec2(entry.y, 0u)") }};
      }
    }
    if listed == count { break; }
  }
{% endblock %}
