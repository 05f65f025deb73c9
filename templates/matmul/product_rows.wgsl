{# For the kernels in which a team shares K for one row; import it with context. #}

{# Adds the `sum` of every `member` of the team of `quad`, and returns from all but the first. With
   `gain` it adds their `squares` too, and divides by the root of their mean. With `twin` there is
   also a `twin_sum`. The caller's block adds up the whole row again, scaled by `factor` first. #}
{% macro add_team(quads) %}
{% set again = caller() if gain else "" %}
{% macro publish() %}
  sums[member * {{ quads }}u + quad] = sum;
{% if twin %}
  twin_sums[member * {{ quads }}u + quad] = twin_sum;
{% endif %}
{% if gain %}
  all_squares[member * {{ quads }}u + quad] = squares;
{% endif %}
{% endmacro %}
{% macro take(other) -%}
  sum += sums[{{ other }} * {{ quads }}u + quad];{{ " twin_sum += twin_sums[%s * %du + quad];" % (other, quads) if twin else "" }}{{ " squares += all_squares[%s * %du + quad];" % (other, quads) if gain else "" }}
{%- endmacro %}
{% set leaders = team if team <= 20 else 8 %}
{% if team > 1 %}
{{ publish() }}  workgroupBarrier();
{% endif %}
{% if leaders < team %}
  if member < {{ leaders }}u {
    for (var i = 1u; i < {{ (team + leaders - 1) // leaders }}u; i++) {
      let other = i * {{ leaders }}u + member;
      if other < {{ team }}u { {{ take("other") }} }
    }
{{ publish() }}  }
  workgroupBarrier();
{% endif %}
  if member > 0u { return; }
{% if team > 1 %}
  for (var i = 1u; i < {{ leaders }}u; i++) { {{ take("i") }} }
{% endif %}
{% if gain %}
  let factor = rsqrt_f32(squares / f32({{ k }}) + {{ epsilon }});
  sum *= factor;{{ " twin_sum *= factor;" if twin else "" }}
  // Sums of the row as it came can overflow where those of the normalised row do not.
  if is_normal_f32(factor) && !is_finite_f32(dot(sum{{ " + twin_sum" if twin else "" }}, vec4(1.0))) {
    sum = vec4<f32>();{{ " twin_sum = vec4<f32>();" if twin else "" }}
{{ again }}  }
{% endif %}
{%- endmacro %}
