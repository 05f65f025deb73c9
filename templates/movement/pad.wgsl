{% extends "base/per_element.wgsl" %}
{# On each axis, `before` new elements precede the `kept` ones of `x`, which begin at `start`. #}
{% block globals %}
{% if mode != "constant" %}
fn {{ out.name }}_inside(place: i32, kept: u32) -> u32 {
  if u32(place) < kept { return u32(place); }
{% if mode == "edge" %}
  return select(kept - 1u, 0u, place < 0);
{% elif mode == "wrap" %}
  return select(u32(place) % kept, kept - 1u - u32(-1 - place) % kept, place < 0);
{% else %}
  let period = max(2u * kept - 2u, 1u);
  let phase = u32(abs(place)) % period;
  return min(phase, period - phase);
{% endif %}
}
{% endif %}
{% endblock %}
{% block element %}
  var source: {{ x.Index }};
{% for axis in range(x.rank) %}
{% if mode == "constant" %}
  source[{{ axis }}] = at[{{ axis }}] - {{ before[axis] }};
  if source[{{ axis }}] >= {{ x.extent(axis) }} { return {{ fill.at() }}; }
{% else %}
  source[{{ axis }}] = {{ start[axis] }} + {{ out.name }}_inside(i32(at[{{ axis }}] - {{ before[axis] }}), {{ kept[axis] }});
{% endif %}
{% endfor %}
  return {{ x.read("source") }};
{% endblock %}
