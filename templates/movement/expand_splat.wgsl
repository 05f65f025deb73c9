{% extends "base/per_thread.wgsl" %}
{# Stores a broadcast of bytes in which all four of each word are the same byte of the input. #}
{% block work %}
  {{ y.write("index", "encode_%s(%s) * 0x01010101u" % (bytes.dtype.name, bytes.at("index"))) }};
{% endblock %}
