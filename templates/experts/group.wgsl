{% extends "base/kernel.wgsl" %}
{# One workgroup sorts the rows by expert, by counting, and cuts each expert's into tiles. A tile is
   its expert, its first place in `order` and its number of rows, which is zero for a spare one.
   The order within an expert varies, but no row's result depends on its place. #}
{% block globals %}
var<workgroup> counts: array<atomic<u32>, {{ experts }}>;
var<workgroup> next: array<atomic<u32>, {{ experts }}>;
var<workgroup> tiles_used: u32;

fn expert_of(row: u32) -> u32 { return min({{ chosen.at("row") }}, {{ experts - 1 }}u); }
{% endblock %}
{% block body %}
  for (var row = thread; row < {{ chosen.extent(0) }}; row += {{ threads }}u) { atomicAdd(&counts[expert_of(row)], 1u); }
  workgroupBarrier();
  for (var expert = thread; expert < {{ experts }}u; expert += {{ threads }}u) {
    var first = 0u;
    var tile = 0u;
    for (var before = 0u; before < expert; before++) {
      let count = atomicLoad(&counts[before]);
      first += count;
      tile += (count + {{ height }} - 1u) / {{ height }};
    }
    atomicStore(&next[expert], first);
    let count = atomicLoad(&counts[expert]);
    for (var done = 0u; done < count; done += {{ height }}) {
      {{ tiles.write("tile", "0u", "vec4(expert, first + done, min(count - done, %s), 0u)" % height) }};
      tile++;
    }
    if expert == {{ experts - 1 }}u { tiles_used = tile; }
  }
  workgroupBarrier();
  for (var tile = tiles_used + thread; tile < {{ tiles.extent(0) }}; tile += {{ threads }}u) { {{ tiles.write("tile", "0u", "vec4<u32>()") }}; }
  for (var row = thread; row < {{ chosen.extent(0) }}; row += {{ threads }}u) {
    {{ order.write("atomicAdd(&next[expert_of(row)], 1u)", "row") }};
  }
{% endblock %}
