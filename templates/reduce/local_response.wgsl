{% extends "base/per_element.wgsl" %}
{# Damps an element by the squares of its neighbours along the channel axis. #}
{% block element %}
  var source = at;
  var squares = 0.0;
  let end = min(at[1] + {{ after }} + 1u, {{ x.extent(1) }});
  for (var channel = at[1] - min(at[1], {{ before }}); channel < end; channel++) {
    source[1] = channel;
    let value = {{ x.read("source") }};
    squares += value * value;
  }
  return {{ x.read("at") }} * pow_f32({{ bias }} + {{ gain }} * squares, -{{ beta }});
{% endblock %}
