{% extends "matmul/matmul.wgsl" %}
{# The tiled product with weights that are dequantised as they are staged. `b` holds their codes,
   a row for each column of the product, and each block of a row has a scale and a zero. #}
{% set unpacks = true %}
{% block b_value %}
{% if blocks_of_k is none %}
  let block = column / {{ block_size }}u;
{% else %}
  let block = min(u32({{ blocks_of_k.at("column") }}), {{ scales.extent(1) }} - 1u);
{% endif %}
  let zero = {{ zeros if zeros is number else zeros.at("row", "block") }};
  return ({{ b.at("batch", "row", "column") }} - zero) * {{ scales.at("row", "block") }};
{% endblock %}
