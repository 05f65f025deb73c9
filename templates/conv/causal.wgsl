{% extends "base/per_element.wgsl" %}
{# A depthwise convolution along the positions of [batch, channel, position]. What lies before the
   first position is the end of `past`, or zeros. #}
{% block element %}
  var sum = 0.0;
  for (var tap = 0u; tap < {{ taps }}u; tap++) {
    let back = ({{ taps - 1 }}u - tap) * {{ dilation }};
    if back <= at[2] {
      sum += {{ weight.at("at[1]", "tap") }} * {{ x.at("at[0]", "at[1]", "at[2] - back") }};
    }{% if past %} else {
      sum += {{ weight.at("at[1]", "tap") }} * {{ past.at("at[0]", "at[1]", "%s + at[2] - back" % past.extent(2)) }};
    }{% endif +%}
  }
  return sum;
{% endblock %}
