{% extends "base/per_element.wgsl" %}
{# A cache of [batch * beams, head, position, depth], whose past positions came from other beams. #}
{% block element %}
  var source = at;
  if at[2] < {{ filled }} {
    let beams = {{ sources.extent(1) }};
    let beam = u32({{ sources.at("at[0] / beams", "at[0] % beams", "at[2]") }});
    if beam >= beams {
      {{ out_of_range }};
      return 0.0;
    }
    source[0] = at[0] / beams * beams + beam;
  }
  return {{ x.read("source") }};
{% endblock %}
