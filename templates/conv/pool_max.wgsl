{% extends "conv/pool.wgsl" %}
{# The first largest value of a window, or its index counted along `index_axes`. As in onnx's
   reference, a NaN wins only against other NaNs. #}
{% block begin %}
  var best = lowest_{{ x.kind }}();
  var found = false;
  var winner = at;
{% endblock %}
{% block take %}
    if !found | greater_{{ x.kind }}(value, best){{ " | is_nan_%s(best)" % x.kind if x.dtype.is_float else "" }} {
      best = value;
      found = true;
      winner = source;
    }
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
