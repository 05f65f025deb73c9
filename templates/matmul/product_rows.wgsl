{# For the kernels in which a team shares K for one row; import it with context. #}

{# Adds the `sum` of every `member` of the team of `quad`, and returns from all but the first. With
   `gain` it adds their `squares` too, and divides by the root of their mean. With `twin` there is
   also a `twin_sum`. #}
{% macro add_team(quads) %}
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
{% endif %}
{%- endmacro %}
