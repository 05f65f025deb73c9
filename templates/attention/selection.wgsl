{% extends "base/per_element.wgsl" %}
{# For [token, slot]: the members of the `best` whole blocks, then those of the block that is not
   whole yet, then -1. `seen` counts the members that the token may see. #}
{% block element %}
  let count = u32({{ seen.at("at[0]") }});
  let whole = min(count / {{ size }}, {{ best.extent(1) }}) * {{ size }};
  if at[1] < whole { return i32({{ best.at("at[0]", "at[1] / " ~ size) }} * {{ size }} + at[1] % {{ size }}); }
  let member = count - count % {{ size }} + at[1] - whole;
  return select(-1, i32(member), member < count);
{% endblock %}
