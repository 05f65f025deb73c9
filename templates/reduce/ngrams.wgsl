{% extends "base/per_thread.wgsl" %}
{# Looks the n-gram with one start and one gap up in the sorted `pool`, and counts it. #}
{% block work %}
  let stride = index % {{ gaps }} + 1u;
  let start = index / {{ gaps }} % {{ x.extent(1) }};
  let row = index / {{ gaps }} / {{ x.extent(1) }};
  let size = {{ pool.extent(1) }};
  if start + (size - 1u) * stride >= {{ x.extent(1) }} { return; }
  var low = 0u;
  var high = {{ pool.extent(0) }};
  while low < high {
    let middle = (low + high) / 2u;
    var order = 0;
    for (var i = 0u; i < size && order == 0; i++) {
      let token = {{ x.at("row", "start + i * stride") }};
      let known = {{ pool.at("middle", "i") }};
      order = i32(greater_i64(token, known)) - i32(less_i64(token, known));
    }
    if order == 0 {
      atomicAdd({{ y.word("row * %s + %s" % (y.extent(1), columns.at("middle"))) }}, 1u);
      return;
    }
    if order < 0 { high = middle; } else { low = middle + 1u; }
  }
{% endblock %}
