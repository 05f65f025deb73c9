{% extends "base/per_element.wgsl" %}
{# `x` along `axis` from each batch entry's own `first`, and zeros past its end. #}
{% block element %}
  var source = at;
  source[{{ axis }}] += u32({{ first.at("at[0]") }});
  if source[{{ axis }}] >= {{ x.extent(axis) }} { return {{ out.type }}(); }
  return {{ x.read("source") }};
{% endblock %}
