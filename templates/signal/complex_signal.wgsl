{% extends "base/per_element.wgsl" %}
{# A real or complex row as a complex one, with zeros past its end. With `mirror`, the upper half
   is the conjugate of the lower one, backwards. #}
{% block element %}
  let mirrored = {{ "2u * at[1] > " ~ out.extent(1) if mirror else "false" }};
  let place = select(at[1], {{ out.extent(1) }} - at[1], mirrored);
  if place >= {{ x.extent(1) }} || at[2] >= {{ x.extent(2) }} { return 0.0; }
  let value = {{ x.at("at[0]", "place", "at[2]") }};
  return select(value, -value, mirrored && at[2] == 1u);
{% endblock %}
