{% extends "base/kernel.wgsl" %}
{# A workgroup takes a block of queries through a slice of the keys, a block at a time. Both products are
   register-blocked: a thread scores four queries against four keys, then weighs values for the
   same four queries. Rows in workgroup memory are padded by one vector against bank conflicts.
   Deep heads are staged a `chunk` at a time, in the memory that then takes the weights. #}
{% set across, down = tile.across, tile.down %}
{% set key_quads, value_quads = (depths[0] + 3) // 4, (depths[1] + 3) // 4 %}
{% set chunk = tile.chunk %}
{% set pitch = (chunk or max(key_quads, value_quads)) + 1 %}
{% set query_pitch = (chunk or key_quads) + 1 %}
{% set queries, weights, first_slot = ("block", "block", 4 * down * pitch) if chunk else ("queries", "weights", 0) %}
{% block globals %}
{% from "attention/attention_parts.wgsl" import scoring, finishing, slicing with context %}
{{ scoring() }}
{{ finishing() }}
{{ slicing() }}
{% if chunk %}
// A chunk of the queries and one of the keys, then the weights.
var<workgroup> block: array<vec4<f32>, {{ max(4 * (down + across) * pitch, 4 * down * (across + 1)) }}>;
{% else %}
var<workgroup> queries: array<vec4<f32>, {{ 4 * down * (key_quads + 1) }}>;
// A block of keys, then of values.
var<workgroup> block: array<vec4<f32>, {{ 4 * across * pitch }}>;
var<workgroup> weights: array<vec4<f32>, {{ 4 * down * (across + 1) }}>;
{% endif %}
// One lane for each of a thread's four queries.
var<workgroup> exchange: array<vec4<f32>, {{ down * (across + 1) }}>;
{% endblock %}
{% block body %}
{# The filter joins the many small pieces here, before they pass through each base. #}
{% filter string %}
{# A block is fetched into registers while the previous one is in use, and staged after it. #}
{% macro fetch(name, quads, first) %}
{% for i in range(0 if chunk else (4 * across * quads + threads - 1) // threads) %}
    {{ name }}_next{{ i }} = {{ name }}_quad(batch, key_head, {{ first }} + (thread + {{ i * threads }}u) / {{ quads }}u, (thread + {{ i * threads }}u) % {{ quads }}u);
{% endfor %}
{% endmacro %}
{# Values past the end become zeros: a weight of zero would make NaN of an infinite one. #}
{% macro stage(name, quads) %}
{% for i in range(0 if chunk else (4 * across * quads + threads - 1) // threads) %}
    {{ "if thread + %du < %du " % (i * threads, 4 * across * quads) if (i + 1) * threads > 4 * across * quads else "" }}{
      let at = thread + {{ i * threads }}u;
      block[at / {{ quads }}u * {{ pitch }}u + at % {{ quads }}u] = {{ "select(vec4<f32>(), v_next%d, first_key + at / %du < end)" % (i, quads) if name == "v" else "k_next%d" % i }};
    }
{% endfor %}
{% endmacro %}
{% set own_quads = range((value_quads + across - 1) // across) %}
  let blocks = ({{ q.extent(2) }} + {{ 4 * down - 1 }}u) / {{ 4 * down }}u;
  // Later queries see more keys, so they start first.
  let first_query = (blocks - 1u - group % blocks) * {{ 4 * down }}u;
  let slice = group / blocks % {{ slices }};
  let head = group / blocks / {{ slices }} % {{ q.extent(1) }};
  let batch = group / blocks / {{ slices }} / {{ q.extent(1) }};
  let key_head = head / {{ sharing }};
  // Threads lie in pairs of rows, for the reason that matmul.wgsl gives.
  let column = thread / 2u % {{ across }}u;
  let row = thread / {{ 2 * across }}u * 2u + thread % 2u;

{% if not chunk %}
  for (var turn = 0u; turn < {{ (4 * down * key_quads + threads - 1) // threads }}u; turn++) {
    let at = thread + turn * {{ threads }}u;
    if at >= {{ 4 * down * key_quads }}u { break; }
    queries[at / {{ key_quads }}u * {{ key_quads + 1 }}u + at % {{ key_quads }}u] = q_quad(batch, head, first_query + at / {{ key_quads }}u, at % {{ key_quads }}u);
  }
{% endif %}
  var peak = vec4(FLOOR);
  var total = vec4<f32>();
{% for i in range(4) %}
 {%+ for j in own_quads %} var weighted{{ i }}_{{ j }} = vec4<f32>();{% endfor +%}
{% endfor %}

  let end = keys_end(first_query + {{ 4 * down - 1 }}u);
  let skipped = keys_start(first_query) / {{ 4 * across }}u;
  let all_blocks = (end + {{ 4 * across - 1 }}u) / {{ 4 * across }}u - skipped;
  let first_block = skipped + all_blocks * slice / {{ slices }};
  let key_blocks = skipped + all_blocks * (slice + 1u) / {{ slices }} - first_block;
{% for name, quads in (("k", key_quads), ("v", value_quads)) if not chunk %}
 {%+ for i in range((4 * across * quads + threads - 1) // threads) %} var {{ name }}_next{{ i }}: vec4<f32>;{% endfor +%}
{% endfor %}
  if key_blocks > 0u {
{{ fetch("k", key_quads, "first_block * %du" % (4 * across)) }}  }
  for (var key_block = 0u; key_block < key_blocks; key_block++) {
    let first_key = (first_block + key_block) * {{ 4 * across }}u;
{{ stage("k", key_quads) }}    workgroupBarrier();
{{ fetch("v", value_quads, "first_key") }}
   {%+ for i in range(4) %} var scores{{ i }} = vec4<f32>();{% endfor +%}
{% set unroll = chunk or (min(tile.unroll, key_quads) if key_quads % min(tile.unroll, key_quads) == 0 else 1) %}
    for (var turn = 0u; turn < {{ (key_quads + unroll - 1) // unroll }}u; turn++) {
{% if chunk %}
      let deep = turn * {{ chunk }}u + thread % {{ chunk }}u;
{% set lines = threads // chunk %}
{% for name, own_head, first, count in (("q", "head", "first_query", 4 * down), ("k", "key_head", "first_key", 4 * across)) %}
{% for i in range(count // lines) %}
      let {{ name }}_piece{{ i }} = {{ name }}_quad(batch, {{ own_head }}, {{ first }} + thread / {{ chunk }}u + {{ i * lines }}u, min(deep, {{ key_quads - 1 }}u));
{% endfor %}
{% endfor %}
      workgroupBarrier();
{% for name, slot, count in (("q", 0, 4 * down), ("k", first_slot, 4 * across)) %}
{% for i in range(count // lines) %}
      block[{{ slot + i * lines * pitch }}u + thread / {{ chunk }}u * {{ pitch }}u + thread % {{ chunk }}u] = select(vec4<f32>(), {{ name }}_piece{{ i }}, deep < {{ key_quads }}u);
{% endfor %}
{% endfor %}
      workgroupBarrier();
{% endif %}
      let quad = {{ "0u" if chunk else "turn * %du" % unroll }};
{% for step in range(unroll) %}
      {
{% for j in range(4) %}
        let k{{ j }} = block[(column + {{ j * across }}u) * {{ pitch }}u + quad + {{ first_slot + step }}u];
{% endfor %}
{% for i in range(4) %}
        let q{{ i }} = {{ queries }}[(row + {{ i * down }}u) * {{ query_pitch }}u + quad + {{ step }}u];
       {%+ for lane in "xyzw" %} scores{{ i }} += q{{ i }}.{{ lane }} * vec4(k0.{{ lane }}, k1.{{ lane }}, k2.{{ lane }}, k3.{{ lane }});{% endfor +%}
{% endfor %}
      }
{% endfor %}
    }
{% for i in range(4) %}
    scores{{ i }} = vec4(
{% for lane in "xyzw" %}
      adjust(scores{{ i }}.{{ lane }}, batch, head, first_query + row + {{ i * down }}u, first_key + column + {{ loop.index0 * across }}u),
{% endfor %}
    );
{% endfor %}
    exchange[row * {{ across + 1 }}u + column] = vec4({% for i in range(4) %}max(max(scores{{ i }}.x, scores{{ i }}.y), max(scores{{ i }}.z, scores{{ i }}.w)){{ "" if loop.last else ", " }}{% endfor %});
    workgroupBarrier();

{{ stage("v", value_quads) }}    let old_peak = peak;
{% for j in range(across) %}
    peak = max(peak, exchange[row * {{ across + 1 }}u + {{ j }}u]);
{% endfor %}
{% for lane in "xyzw" %}
{% set i = loop.index0 %}
    let rescale{{ i }} = exp_nonpositive_f32(old_peak.{{ lane }} - peak.{{ lane }});
    let own{{ i }} = vec4({% for other in "xyzw" %}weight(scores{{ i }}.{{ other }}, peak.{{ lane }}){{ "" if loop.last else ", " }}{% endfor %});
    {{ weights }}[(row + {{ i * down }}u) * {{ across + 1 }}u + column] = own{{ i }};
    total.{{ lane }} = total.{{ lane }} * rescale{{ i }} + dot(own{{ i }}, vec4(1.0));
   {%+ for j in own_quads %} weighted{{ i }}_{{ j }} *= rescale{{ i }};{% endfor +%}
{% endfor %}
    workgroupBarrier();

{{ fetch("k", key_quads, "first_key + %du" % (4 * across)) }}{% set slots = 1 if chunk else min(tile.unroll, across) %}
    for (var turn = 0u; turn < {{ across // slots }}u; turn++) {
      let slot = turn * {{ slots }}u;
{% for step in range(slots) %}
      {
{% for i in range(4) %}
        let w{{ i }} = {{ weights }}[(row + {{ i * down }}u) * {{ across + 1 }}u + slot + {{ step }}u];
{% endfor %}
{% for lane in "xyzw" %}
{% set key = loop.index0 * across + step %}
{% for j in own_quads %}
{% set quad = "column + %du" % (j * across) %}
{% set quad = quad if value_quads % across == 0 else "min(%s, %du)" % (quad, value_quads - 1) %}
{% if chunk %}
        let v{{ lane }}{{ j }} = select(vec4<f32>(), v_quad(batch, key_head, first_key + slot + {{ key }}u, {{ quad }}), first_key + slot + {{ key }}u < end);
{% else %}
        let v{{ lane }}{{ j }} = block[(slot + {{ key }}u) * {{ pitch }}u + {{ quad }}];
{% endif %}
       {%+ for i in range(4) %} weighted{{ i }}_{{ j }} += w{{ i }}.{{ lane }} * v{{ lane }}{{ j }};{% endfor +%}
{% endfor %}
{% endfor %}
      }
{% endfor %}
    }
    workgroupBarrier();
  }

  exchange[row * {{ across + 1 }}u + column] = total;
  workgroupBarrier();
  total = vec4<f32>();
  for (var j = 0u; j < {{ across }}u; j++) { total += exchange[row * {{ across + 1 }}u + j]; }
{% for lane in "xyzw" %}
{% set i = loop.index0 %}
{% for j in own_quads %}
  if first_query + row + {{ i * down }}u < {{ q.extent(2) }} && column + {{ j * across }}u < {{ value_quads }}u {
    finish_slice(slice, batch, head, first_query + row + {{ i * down }}u, column + {{ j * across }}u, weighted{{ i }}_{{ j }}, peak.{{ lane }}, total.{{ lane }});
  }
{% endfor %}
{% endfor %}
{% endfilter %}
{% endblock %}
