{# For Winograd's transforms; import it with context. #}

{# Finds the thread's `channel`, of so many, and its `tile` of the band, which is in `image` at `top`, `left`. #}
{% macro locate(channels) %}
  let channel = index % {{ channels }};
  let tile = index / {{ channels }};
  let left = ({{ first }} + tile) % {{ tiles[1] }} * 4u;
  let top = ({{ first }} + tile) / {{ tiles[1] }} % {{ tiles[0] }} * 4u;
  let image = ({{ first }} + tile) / {{ tiles[1] }} / {{ tiles[0] }};
{% endmacro %}

{% macro padded_input() %}
// The input with its border of zeros. Reading without a branch lets many loads overlap.
fn padded(image: u32, down: u32, across: u32, channel: u32) -> f32 {
  let row = u32(i32(down) - {{ before[0] }});
  let column = u32(i32(across) - {{ before[1] }});
  let value = {{ x.at("image", "min(row, %s - 1u)" % x.extent(1), "min(column, %s - 1u)" % x.extent(2), "channel") }};
  return select(0.0, value, (row < {{ x.extent(1) }}) & (column < {{ x.extent(2) }}));
}
{% endmacro %}
