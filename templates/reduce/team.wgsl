{# For templates that extend rows.wgsl; import it with context. #}

{# Defines `name(value, first, member)`, which combines one value from each member of a team. #}
{% macro across_team(name, type, combine) %}
{% if subgroup and type == "f32" %}
var<workgroup> {{ name }}_subgroups: array<f32, {{ threads // subgroup }}>;

// The members are neighbours, so those in one subgroup exchange their values in registers.
fn {{ name }}(value: f32, first: u32, member: u32) -> f32 {
  var result = value;
  for (var step = 1u; step < min({{ team }}, {{ subgroup }}u); step *= 2u) {
    result = {{ combine }}(result, subgroupShuffleXor(result, step));
  }
  if {{ team }} <= {{ subgroup }}u { return result; }
  workgroupBarrier();
  if member % {{ subgroup }}u == 0u { {{ name }}_subgroups[(first + member) / {{ subgroup }}u] = result; }
  workgroupBarrier();
  result = {{ name }}_subgroups[first / {{ subgroup }}u];
  for (var i = 1u; i < {{ team }} / {{ subgroup }}u; i++) {
    result = {{ combine }}(result, {{ name }}_subgroups[first / {{ subgroup }}u + i]);
  }
  return result;
}
{% else %}
var<workgroup> {{ name }}_members: array<{{ type }}, {{ threads }}>;
var<workgroup> {{ name }}_leaders: array<{{ type }}, {{ threads }}>;

// Two barriers whatever the team's size: up to 16 leaders gather, then all read the leaders.
fn {{ name }}(value: {{ type }}, first: u32, member: u32) -> {{ type }} {
  {{ name }}_members[first + member] = value;
  workgroupBarrier();
  let leaders = min({{ team }}, 16u);
  if member < leaders {
    var gathered = value;
    for (var i = member + 16u; i < {{ team }}; i += 16u) {
      gathered = {{ combine }}(gathered, {{ name }}_members[first + i]);
    }
    {{ name }}_leaders[first + member] = gathered;
  }
  workgroupBarrier();
  var result = {{ name }}_leaders[first];
  for (var i = 1u; i < leaders; i++) {
    result = {{ combine }}(result, {{ name }}_leaders[first + i]);
  }
  return result;
}
{% endif %}
{% endmacro %}

{# Runs its body on each of a member's values of the row of `x`: `value`, at `column`. With
   `cached`, the first loop, which says `load`, leaves them in registers for the others. With
   `ahead`, so many loads are under way at once. #}
{% macro each_value(load=false) %}
{% if cached %}
{% for i in range(cached) %}
{% if load %}
  let cached{{ i }} = {{ x.at("row", "min((member + %du * %s) * %du, %s - %du)" % (i, team, x.lanes, x.extent(1), x.lanes)) }};
{% endif %}
  {
    let column = (member + {{ i }}u * {{ team }}) * {{ x.lanes }}u;
    let value = cached{{ i }};
    if column < {{ x.extent(1) }} { {{ caller() | trim }} }
  }
{% endfor %}
{% elif ahead %}
  for (var start = member * {{ x.lanes }}u; start < {{ x.extent(1) }}; start += {{ team }} * {{ ahead * x.lanes }}u) {
{% for i in range(ahead) %}
    let value{{ i }} = {{ x.at("row", "min(start + %s * %du, %s - %du)" % (team, i * x.lanes, x.extent(1), x.lanes)) }};
{% endfor %}
{% for i in range(ahead) %}
    {
      let column = start + {{ team }} * {{ i * x.lanes }}u;
      let value = value{{ i }};
      if column < {{ x.extent(1) }} { {{ caller() | trim }} }
    }
{% endfor %}
  }
{% else %}
  for (var column = member * {{ x.lanes }}u; column < {{ x.extent(1) }}; column += {{ team }} * {{ x.lanes }}u) {
    let value = {{ x.at("row", "column") }};
    {{ caller() | trim }}
  }
{% endif %}
{% endmacro %}

{# The lanes of a value of `x`, combined into one. #}
{% macro lanes_to_one(combine, value) -%}
  {{ "%s(%s(%s.x, %s.y), %s(%s.z, %s.w))" % (combine, combine, value, value, combine, value, value) if x.lanes == 4 else value }}
{%- endmacro %}
