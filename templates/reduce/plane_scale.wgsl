{% extends "base/per_thread.wgsl" %}
{# Applies the mean and the scale that plane_merge.wgsl found for each column. #}
{% block work %}
  let across = {{ x.extent(2) }} / {{ x.lanes }}u;
  let column = index % across * {{ x.lanes }}u;
  let place = index / across % {{ x.extent(1) }};
  let batch = index / across / {{ x.extent(1) }};
  let centred = {{ x.at("batch", "place", "column") }} - {{ found.at("batch", "0u", "column") }};
  {{ y.write("batch", "place", "column", "centred * " ~ found.at("batch", "1u", "column")) }};
{% endblock %}
