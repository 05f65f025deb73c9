{# For per-element templates that read indices from a tensor; import it with context. #}

{# Declares `name`: the index `value` of `indices`, counted from the front of an axis of `extent`.
   One that is out of range runs `out_of_range`, if given, and the element is zero. #}
{% macro checked_index(name, value, extent) %}
  let signed_{{ name }} = {{ "i64_to_index" if indices.kind == "i64" else "i32" }}({{ value }});
  let {{ name }} = u32(signed_{{ name }}) + select(0u, {{ extent }}, signed_{{ name }} < 0);
  if {{ name }} >= {{ extent }} {
{% if out_of_range %}
    {{ out_of_range }};
{% endif %}
    return {{ out.type }}();
  }
{%- endmacro %}
