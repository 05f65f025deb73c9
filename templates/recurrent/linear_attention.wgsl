{% extends "base/kernel.wgsl" %}
{# The columns of a head's state never meet, so a workgroup takes a few of them through the whole
   sequence. A thread holds some rows of four columns in named vectors. Tokens are staged a chunk at
   a time, and the parts of their results are added after it. Only the delta rule, which asks the
   state what it holds for a key, needs a barrier for each token. #}
{% set rows, team, quads, chunk = layout %}
{% set depth_quads = team * rows // 4 %}
{% block globals %}
{# Defines `<name>_quad`: four values along the last axis, with zeros past its end. #}
{% macro reader(name, x, width, axes) %}
fn {{ name }}_quad({% for axis in axes %}{{ axis }}: u32, {% endfor %}first: u32) -> vec4<f32> {
  var result = vec4<f32>();
{% if x.lanes == 4 %}
  if first < {{ width }}u { result = {{ x.at(*(axes + ["first"])) }}; }
{% else %}
  for (var i = first; i < min(first + 4u, {{ width }}u); i++) { result[i - first] = {{ x.at(*(axes + ["i"])) }}; }
{% endif %}
  return result;
}
{% endmacro %}
{% macro writer(name, x, axes) %}
fn put_{{ name }}({% for axis in axes %}{{ axis }}: u32, {% endfor %}first: u32, value: vec4<f32>) {
  if first >= {{ depths[1] }}u{{ " || row >= %du" % depths[0] if "row" in axes else "" }} { return; }
{% if x.lanes == 4 %}
  {{ x.write(*(axes + ["first", "value"])) }};
{% else %}
  for (var i = first; i < min(first + 4u, {{ depths[1] }}u); i++) { {{ x.write(*(axes + ["i", "value[i - first]"])) }}; }
{% endif %}
}
{% endmacro %}
{{ reader("q", q, depths[0], ["token", "head"]) }}
{{ reader("k", k, depths[0], ["token", "head"]) }}
{{ reader("v", v, depths[1], ["token", "head"]) }}
{{ reader("past", past, depths[1], ["batch", "head", "row"]) if past else "" }}
{{ reader("decay", decay, depths[0], ["token", "head"]) if by_row else "" }}
{{ writer("y", y, ["token", "head"]) }}
{{ writer("present", present, ["batch", "head", "row"]) }}
{{ writer("history", history, ["slot", "batch", "head", "row"]) if history else "" }}
{% for name in ["queries", "keys"] + ["decays"] * by_row %}
var<workgroup> {{ name }}: array<vec4<f32>, {{ chunk * depth_quads }}>;
{% endfor %}
var<workgroup> values: array<vec4<f32>, {{ chunk * quads }}>;
// Each token's decay, if it has one for all rows, and its rate.
var<workgroup> gates: array<vec2<f32>, {{ chunk }}>;
var<workgroup> parts: array<vec4<f32>, {{ chunk * threads }}>;
{% if rate %}
// Two in turn, so that a token may write while a slower thread still reads the one before.
var<workgroup> recalled: array<vec4<f32>, {{ 2 * threads }}>;
{% endif %}
{% endblock %}
{% block body %}
{# Calls back with the name of each vector of the state, and its row. #}
{% macro each_row() %}
{% for i in range(rows) %}
{{ caller("state%d" % i, "member * 4u + %du" % (i // 4 * team * 4 + i % 4), "%d.%s" % (i // 4, "xyzw"[i % 4])) }}
{% endfor %}
{% endmacro %}
{% macro own(name, staged) %}
{% for i in range(rows // 4) %}
      let {{ name }}{{ i }} = {{ staged }}[t * {{ depth_quads }}u + member + {{ i * team }}u];
{% endfor %}
{% endmacro %}
{% macro times_state(name) -%}
  {% for i in range(rows) %}{{ name }}{{ i // 4 }}.{{ "xyzw"[i % 4] }} * state{{ i }}{{ "" if loop.last else " + " }}{% endfor %}
{%- endmacro %}
{% set strips = (depths[1] + 4 * quads - 1) // (4 * quads) %}
  let heads = {{ y.extent(1) }};
  let head = group / {{ strips }}u % heads;
  let batch = group / {{ strips }}u / heads;
  let left = group % {{ strips }}u * {{ 4 * quads }}u;
  let sharing = heads / {{ v.extent(1) }};
  let state_head = head / sharing;
  let query_head = head / (heads / {{ q.extent(1) }});
  let key_head = head / (heads / {{ k.extent(1) }});
  let member = thread / {{ quads }}u;
  let quad = thread % {{ quads }}u;
  let column = left + quad * 4u;
{% if offsets %}
  let start = u32({{ offsets.at("batch") }});
  let end = u32({{ offsets.at("batch + 1u") }});
  let is_last = batch + 2u == {{ offsets.extent(0) }};
  if start > end || end > {{ y.extent(0) }} || (batch == 0u && start > 0u) || (is_last && end < {{ y.extent(0) }}) {
    {{ misfit }};
    return;
  }
{% else %}
  let start = batch * {{ length }};
  let end = start + {{ length }};
{% endif %}

{% call(state, row, lane) each_row() %}
  var {{ state }} = vec4<f32>();{{ " if %s < %du { %s = past_quad(batch, state_head, %s, column); }" % (row, depths[0], state, row) if past else "" }}{% endcall %}

  for (var first = start; first < end; first += {{ chunk }}u) {
    let count = min(end - first, {{ chunk }}u);
    for (var i = thread; i < count * {{ depth_quads }}u; i += {{ threads }}u) {
      let token = first + i / {{ depth_quads }}u;
      let at = i % {{ depth_quads }}u * 4u;
      queries[i] = q_quad(token, query_head, at);
      keys[i] = k_quad(token, key_head, at);
{% if by_row %}
      let logs = decay_quad(token, state_head, at);
      decays[i] = vec4(exp_f32(logs.x), exp_f32(logs.y), exp_f32(logs.z), exp_f32(logs.w));
{% endif %}
    }
    for (var t = member; t < count; t += {{ team }}u) { values[t * {{ quads }}u + quad] = v_quad(first + t, state_head, column); }
    for (var t = thread; t < count; t += {{ threads }}u) {
      gates[t] = vec2({{ "exp_f32(%s)" % decay.at("first + t", "state_head", "0u") if decay and not by_row else "1.0" }}, {{ rate.at("first + t", "state_head") if rate else "1.0" }});
    }
    workgroupBarrier();

    for (var t = 0u; t < count; t++) {
{{ own("k", "keys") }}{{ own("q", "queries") }}      let gate = gates[t];
      var update = values[t * {{ quads }}u + quad];
{% if decay %}
{{ own("decay", "decays") if by_row else "" }}{% call(state, row, lane) each_row() %}
      {{ state }} *= {{ "decay" ~ lane if by_row else "gate.x" }};{% endcall %}
{% endif %}
{% if rate %}
      let turn = t % 2u * {{ threads }}u;
      recalled[turn + thread] = {{ times_state("k") }};
      workgroupBarrier();
      update = gate.y * (update - ({% for i in range(team) %}recalled[turn + quad + {{ i * quads }}u]{{ "" if loop.last else " + " }}{% endfor %}));
{% endif %}
{% call(state, row, lane) each_row() %}
      {{ state }} += k{{ lane }} * update;{% endcall %}
      parts[t * {{ threads }}u + thread] = {{ times_state("q") }};
{% if history %}
      if head % sharing == 0u && end - first - t <= {{ history.extent(0) }} {
        let slot = {{ history.extent(0) }} - (end - first - t);
{% call(state, row, lane) each_row() %}
        put_history(slot, batch, state_head, {{ row }}, column, {{ state }});{% endcall %}
      }
{% endif %}
    }
    workgroupBarrier();

    for (var t = member; t < count; t += {{ team }}u) {
      let sum = {% for i in range(team) %}parts[t * {{ threads }}u + quad + {{ i * quads }}u]{{ "" if loop.last else " + " }}{% endfor %};
      put_y(first + t, head, column, {{ scale }} * sum);
    }
  }

  if head % sharing != 0u { return; }
{% call(state, row, lane) each_row() %}
  put_present(batch, state_head, {{ row }}, column, {{ state }});{% endcall %}
{% endblock %}
