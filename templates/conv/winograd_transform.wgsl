{# Defines `out<i>_<j>`, the elements of `matrix * in * transpose(matrix)`, from `in<i>_<j>`. #}
{% macro combination(row, name) -%}
{% set terms = [] %}
{% for factor in row %}{% if factor %}{% set _ = terms.append(name % loop.index0 if factor == 1 else "%r * %s" % (factor, name % loop.index0)) %}{% endif %}{% endfor %}
{{ terms | join(" + ") }}
{%- endmacro %}
{% for i in range(matrix.rows | length) %}
{% for j in range(matrix.rows[0] | length) %}
  let half{{ i }}_{{ j }} = {{ combination(matrix.rows[i], "in%d_" ~ j) }};
{% endfor %}
{% for j in range(matrix.rows | length) %}
  let out{{ i }}_{{ j }} = {{ combination(matrix.rows[j], "half" ~ i ~ "_%d") }};
{% endfor %}
{% endfor %}
