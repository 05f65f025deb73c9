{% extends "base/per_thread.wgsl" %}
{# Each input claims its place in the output. Of several the last wins, in every run. #}
{% block work %}
  let place = u32(i64_to_index({{ indices.at("index") }}));
  if place >= {{ owners.extent(0) }} {
    {{ out_of_range }};
    return;
  }
  atomicMax({{ owners.word("place") }}, index + 1u);
{% endblock %}
