{# The order of a sort; import it with context. `keys` has rows of items, each of some words. #}

{# An entry is an item's first word and its place in the row. Ties go to the earlier place, so the
   order is total and the sort is stable. #}
{% macro entries() %}
fn entry_at(row: u32, item: u32) -> vec2<u32> { return vec2({{ keys.at("row", "item", "0u") }}, item); }

fn precedes(row: u32, a: vec2<u32>, b: vec2<u32>) -> bool {
{% if several_words %}
  if a.x == b.x && max(a.y, b.y) < {{ keys.extent(1) }} {
    for (var word = 1u; word < {{ keys.extent(2) }}; word++) {
      let of_a = {{ keys.at("row", "a.y", "word") }};
      let of_b = {{ keys.at("row", "b.y", "word") }};
      if of_a != of_b { return of_a < of_b; }
    }
  }
{% endif %}
  return select(a.x < b.x, a.y < b.y, a.x == b.x);
}
{% endmacro %}
