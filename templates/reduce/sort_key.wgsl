{% extends "base/per_element.wgsl" %}
{# Unsigned words that order as the elements of `x` do: one each, or two with the high one first.
   Both zeros have one key, and so have all NaNs, which come after every number. #}
{% block element %}
{% if x.dtype.bits == 64 %}
  let value = {{ x.at("at[0]", "at[1]", "at[2] / 2u") }};
{% if x.kind == "f64" %}
  let ordered = select(order_key_f64(value), highest_i64(), is_nan_f64(value));
{% else %}
  let ordered = value;
{% endif %}
  let key = select(ordered.y{{ " ^ 0x80000000u" if x.dtype.is_signed else "" }}, ordered.x, at[2] % 2u == 1u);
{% else %}
  let value = {{ x.read("at") }};
{% if x.kind == "f32" %}
  let key = select(u32(order_key_f32(value)) ^ 0x80000000u, 0xffffffffu, is_nan_f32(value));
{% else %}
  let key = u32(value){{ " ^ 0x80000000u" if x.dtype.is_signed else "" }};
{% endif %}
{% endif %}
  return {{ "~key" if descending else "key" }};
{% endblock %}
