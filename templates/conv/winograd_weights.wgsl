{% extends "base/per_thread.wgsl" %}
{# A thread transforms the nine taps from one channel to one map. #}
{% block work %}
{% for i in range(9) %}
  let in{{ i // 3 }}_{{ i % 3 }} = {{ w.at("%du" % i, "index") }};
{% endfor %}
{{ rendered("conv/winograd_transform.wgsl", matrix=matrix) -}}
{% for i in range(36) %}
  {{ y.write("%du" % i, "index", "out%d_%d" % (i // 6, i % 6)) }};
{% endfor %}
{% endblock %}
