{% extends "base/per_element.wgsl" %}
{# For [batch, head, query, block of keys]: whether the head's layout lists that block in the
   query's row. Layouts are compressed sparse rows, which the heads take in turn. #}
{% block element %}
  let own = at[1] % {{ starts.extent(0) }};
  let row = u32({{ rows.at("at[0]", "at[2]") }});
  if row >= {{ starts.extent(1) }} - 1u {
    {{ misfit }};
    return false;
  }
  let end = min(u32({{ starts.at("own", "row + 1u") }}), {{ columns.extent(1) }});
  for (var i = u32({{ starts.at("own", "row") }}); i < end; i++) {
    if u32({{ columns.at("own", "i") }}) == at[3] { return true; }
  }
  return false;
{% endblock %}
