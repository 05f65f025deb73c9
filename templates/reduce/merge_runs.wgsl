{% extends "base/per_thread.wgsl" %}
{# Merges each `ways` sorted runs of `x`, which came from `span` items apiece, into one. An item's
   new rank is its old one plus the number that precede it in each of the other runs. #}
{% block globals %}
{% from "reduce/sort_order.wgsl" import entries with context %}
{{ entries() }}
fn run_length(run: u32) -> u32 { return min({{ x.extent(2) }}, {{ keys.extent(1) }} - run * {{ span }}); }
{% endblock %}
{% block work %}
  let place = index % {{ x.extent(2) }};
  let run = (index / {{ x.extent(2) }}) % {{ x.extent(1) }};
  let row = index / {{ x.extent(2) }} / {{ x.extent(1) }};
  if place >= run_length(run) { return; }
  let own = entry_at(row, {{ x.at("row", "run", "place") }});
  let merged = run / {{ ways }}u;
  var rank = place;
  for (var other = merged * {{ ways }}u; other < min((merged + 1u) * {{ ways }}u, {{ x.extent(1) }}); other++) {
    var low = 0u;
    var high = select(run_length(other), 0u, other == run);
    while low < high {
      let middle = (low + high) / 2u;
      if precedes(row, entry_at(row, {{ x.at("row", "other", "middle") }}), own) {
        low = middle + 1u;
      } else {
        high = middle;
      }
    }
    rank += low;
  }
  if rank < {{ y.extent(2) }} { {{ y.write("row", "merged", "rank", "own.y") }}; }
{% endblock %}
