{% extends "base/per_thread.wgsl" %}
{# A thread transforms one channel of the six by six pixels under a tile. #}
{% block globals %}
{% from "conv/winograd.wgsl" import padded_input with context %}
{{ padded_input() }}
{% endblock %}
{% block work %}
{% from "conv/winograd.wgsl" import locate with context %}
{{ locate(x.extent(3)) -}}
{% for i in range(36) %}
  let in{{ i // 6 }}_{{ i % 6 }} = padded(image, top + {{ i // 6 }}u, left + {{ i % 6 }}u, channel);
{% endfor %}
{{ rendered("conv/winograd_transform.wgsl", matrix=matrix) -}}
{% for i in range(36) %}
  {{ y.write("%du" % i, "tile", "channel", "out%d_%d" % (i // 6, i % 6)) }};
{% endfor %}
{% endblock %}
