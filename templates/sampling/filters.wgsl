{# The weight of a sample at `distance`, which is not negative, from the point to interpolate. #}

{% macro linear_weight(distance) -%}
  max(1.0 - {{ distance }}, 0.0)
{%- endmacro %}

{# Keys' cubic with the coefficient `a`, in factors: it is exactly zero at whole distances. #}
{% macro cubic_weight(distance, a) -%}
{% set d = "min(%s, 2.0)" % distance -%}
  ({{ d }} - 1.0) * select({{ a }} * ({{ d }} - 2.0) * ({{ d }} - 2.0), (({{ a }} + 2.0) * {{ d }} - 1.0) * {{ d }} - 1.0, {{ d }} < 1.0)
{%- endmacro %}
