{% extends "base/kernel.wgsl" %}
{# Cuts each row into `runs` of `span` items, a power of two, and sorts each run in workgroup
   memory with a bitonic network. Short runs share a workgroup. The first `kept` of each leave. #}
{% block globals %}
{% from "reduce/sort_order.wgsl" import entries with context %}
var<workgroup> tile: array<vec2<u32>, {{ tile }}>;

{{ entries() }}
{% endblock %}
{% block body %}
  let span_bits = countTrailingZeros({{ span }});
  let first_run = group * ({{ tile }}u >> span_bits);
  // Only the last workgroup can have places to spare.
  let used = min({{ tile }}u >> span_bits, {{ keys.extent(0) }} * {{ runs }} - first_run) << span_bits;
  for (var place = thread; place < used; place += {{ threads }}u) {
    let run = first_run + (place >> span_bits);
    let item = (run % {{ runs }}) * {{ span }} + (place & ({{ span }} - 1u));
    tile[place] = vec2(0xffffffffu);
    if item < {{ keys.extent(1) }} { tile[place] = entry_at(run / {{ runs }}, item); }
  }
  for (var block = 2u; block <= {{ span }}; block *= 2u) {
    for (var gap = block / 2u; gap > 0u; gap /= 2u) {
      workgroupBarrier();
      for (var pair = thread; pair < used / 2u; pair += {{ threads }}u) {
        let low = 2u * pair - (pair & (gap - 1u));
        // Mirroring the first step of a block lets every comparison point the same way.
        let high = low ^ select(gap, block - 1u, gap == block / 2u);
        let a = tile[low];
        let b = tile[high];
        if precedes((first_run + (low >> span_bits)) / {{ runs }}, b, a) {
          tile[low] = b;
          tile[high] = a;
        }
      }
    }
  }
  workgroupBarrier();
  for (var place = thread; place < used; place += {{ threads }}u) {
    let rank = place & ({{ span }} - 1u);
    if rank < {{ y.extent(1) }} { {{ y.write("first_run + (place >> span_bits)", "rank", "tile[place].y") }}; }
  }
{% endblock %}
