{% extends "conv/pool.wgsl" %}
{# The first largest value of a window, or its index counted along `index_axes`. As in onnx's
   reference, a NaN wins only against other NaNs. #}
{% block begin %}
  var best = {{ x.by_lane("lowest_%s()" % x.kind) }};
  var found = false;
  var winner = at;
{% endblock %}
{% block take %}
{% set wins = "!found | greater_%s(value#, best#)" % x.kind ~ (" | is_nan_%s(best#)" % x.kind) * x.dtype.is_float %}
{% if index_axes %}
    if {{ x.by_lane(wins) }} { winner = source; }
{% endif %}
    best = {{ x.by_lane("select(best#, value#, %s)" % wins) }};
    found = true;
{% endblock %}
{% block end %}
{% if index_axes %}
  var index = 0u;
{% for axis in index_axes %}
  index = index * {{ x.extent(axis) }} + winner[{{ axis }}];
{% endfor %}
  return select(i32_to_i64(-1), u32_to_i64(index), found);
{% else %}
  return best;
{% endif %}
{% endblock %}
