{% extends "base/per_element.wgsl" %}
{# Each element fetches the update that claimed its row, so no two threads write one place. #}
{% block element %}
  let claim = {{ claims.at("at[0]") }};
{% if combine %}
  let old = {{ x.read("at") }};
{% endif %}
  if claim == 0u { return {{ "old" if combine else x.read("at") }}; }
  let update = {{ updates.at("claim - 1u", "at[1]") }};
  return {{ "%s_%s(old, update)" % (combine, x.kind) if combine else "update" }};
{% endblock %}
