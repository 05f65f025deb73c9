{% extends "base/per_element.wgsl" %}
{# Each element fetches the update that claimed its row, so no two threads write one place. #}
{% block element %}
  let claim = {{ claims.at("at[0]") }};
  if claim == 0u { return {{ x.read("at") }}; }
  let update = {{ updates.at("claim - 1u", "at[1]") }};
  return {{ "%s_%s(%s, update)" % (combine, x.kind, x.read("at")) if combine else "update" }};
{% endblock %}
