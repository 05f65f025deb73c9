{% extends "base/kernel.wgsl" %}
{# Stores `x`, whose neighbours in memory lie along its second axis. A workgroup reads a square of
   that axis and the last in one direction, and writes it in the other. #}
{% block globals %}
var<workgroup> square: array<{{ x.type }}, {{ side * (side + 1) }}>;
{% endblock %}
{% block body %}
  let across = ({{ x.extent(3) }} + {{ side - 1 }}u) / {{ side }}u;
  let down = ({{ x.extent(1) }} + {{ side - 1 }}u) / {{ side }}u;
  let top = group % down * {{ side }}u;
  let left = group / down % across * {{ side }}u;
  let middle = group / (down * across) % {{ x.extent(2) }};
  let outer = group / (down * across) / {{ x.extent(2) }};
  let near = thread % {{ side }}u;
  for (var turn = 0u; turn < {{ side * side // threads }}u; turn++) {
    let far = thread / {{ side }}u + turn * {{ threads // side }}u;
    square[near * {{ side + 1 }}u + far] = {{ x.at("outer", "min(top + near, %s - 1u)" % x.extent(1), "middle", "min(left + far, %s - 1u)" % x.extent(3)) }};
  }
  workgroupBarrier();
  for (var turn = 0u; turn < {{ side * side // threads }}u; turn++) {
    let far = thread / {{ side }}u + turn * {{ threads // side }}u;
    if top + far < {{ x.extent(1) }} && left + near < {{ x.extent(3) }} {
      {{ y.write("outer", "top + far", "middle", "left + near", "square[far * %du + near]" % (side + 1)) }};
    }
  }
{% endblock %}
