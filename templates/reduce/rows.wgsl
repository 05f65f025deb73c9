{% extends "base/kernel.wgsl" %}
{# A team of threads works on each row. In `work`, `row` is the row, `member` counts the team's
   threads from 0, and `live` is false for threads past the last row: they must still take part
   in every call of a function made by team.wgsl. #}
{% block body %}
  let teams = {{ threads }}u / {{ team }};
{% if strided %}
  // Neighbouring threads take neighbouring rows, which lie side by side in memory.
  let member = thread / teams;
  let own_team = thread % teams;
{% else %}
  let member = thread % {{ team }};
  let own_team = thread / {{ team }};
{% endif %}
  let first = own_team * {{ team }};
  let live = group * teams + own_team < {{ rows }};
  let row = min(group * teams + own_team, {{ rows }} - 1u);
{% block work %}{% endblock %}
{% endblock %}
