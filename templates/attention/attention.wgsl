{% extends "base/kernel.wgsl" %}
{# A workgroup takes a block of queries through a slice of the keys, a block at a time. That is two
   matrix products in turn, each staged in parts and summed in named vectors as in matmul.wgsl.
   A part is fetched into registers while the one before it is in use. #}
{% set across, down, rows = tile.across, tile.down, range(tile.rows) %}
{% set key_quads, value_quads = (depths[0] + 3) // 4, (depths[1] + 3) // 4 %}
{% set chunk, piece, keys, queries = tile.chunk, tile.piece, tile.keys, tile.queries %}
{% set turns, pieces = (key_quads + chunk - 1) // chunk, keys // piece %}
{# Odd pitches keep neighbouring rows out of the same memory banks. #}
{% set pitch, weight_pitch = chunk // 2 * 2 + 1, keys // 4 + 1 %}
{% set query_pitch = (turns * chunk) // 2 * 2 + 1 if tile.holds else pitch %}
{% set key_start, weight_start = queries * query_pitch, queries * query_pitch * tile.holds %}
{% set value_start = weight_start + queries * weight_pitch %}
{% block globals %}
{% from "attention/attention_parts.wgsl" import scoring, finishing, slicing with context %}
{{ scoring() }}
{{ finishing() }}
{{ slicing() }}
fn adjust_quad(products: vec4<f32>, batch: u32, head: u32, query: u32, key: u32) -> vec4<f32> {
  return vec4({% for i in range(4) %}adjust(products[{{ i }}], batch, head, query, key + {{ i }}u){{ "" if loop.last else ", " }}{% endfor %});
}

fn weight_quad(scores: vec4<f32>, peak: f32) -> vec4<f32> {
  return vec4({% for lane in "xyzw" %}weight(scores.{{ lane }}, peak){{ "" if loop.last else ", " }}{% endfor %});
}

fn largest(scores: vec4<f32>) -> f32 { return max(max(scores.x, scores.y), max(scores.z, scores.w)); }

// Queries and a chunk of the keys; then{{ ", after the queries," if tile.holds else "" }} the weights and a piece of the values.
var<workgroup> stage: array<vec4<f32>, {{ max(key_start + keys * pitch, value_start + piece * value_quads) }}>;
// One lane for each of a thread's queries.
var<workgroup> exchange: array<vec4<f32>, {{ queries // 4 * (across + 1) }}>;
{% endblock %}
{% block body %}
{# The filter joins the many small pieces here, before they pass through each base. #}
{% filter string %}
{% set score_quads, own_quads = range(tile.quads), range((value_quads + across - 1) // across) %}
{% set key_loads = (keys * chunk + threads - 1) // threads %}
{% set query_loads = 0 if tile.holds else (queries * chunk + threads - 1) // threads %}
{% set value_loads = (piece * value_quads + threads - 1) // threads %}
{# Shares out `lines` by `quads` among the threads. Each gets its `line` and `quad`, and a register. #}
{% macro each_load(lines, quads, first=0) %}
{% for i in range((lines * quads + threads - 1) // threads) %}
      {{ "if thread < %du " % (lines * quads - i * threads) if (i + 1) * threads > lines * quads else "" }}{
        let line = (thread + {{ i * threads }}u) / {{ quads }}u;
        let quad = (thread + {{ i * threads }}u) % {{ quads }}u;
        {{ caller("next%d" % (first + i)) | trim }}
      }
{% endfor %}
{% endmacro %}
{% macro deep(turn) %}{{ ("%s * %du + quad" if key_quads % chunk == 0 else "min(%%s * %%du + quad, %du)" % (key_quads - 1)) % (turn, chunk) }}{% endmacro %}
{% macro within(held) %}{{ held if key_quads % chunk == 0 else "select(vec4<f32>(), %s, turn * %du + quad < %du)" % (held, chunk, key_quads) }}{% endmacro %}
{# A thread scores four keys in a row, so the staged lines are the keys as [key % 4][key / 4]. #}
{% macro fetch_chunk(first_key, turn) %}
{% call(held) each_load(keys, chunk) %}{{ held }} = k_quad(batch, key_head, {{ first_key }} + line % {{ keys // 4 }}u * 4u + line / {{ keys // 4 }}u, {{ deep(turn) }});{% endcall %}
{% call(held) each_load(0 if tile.holds else queries, chunk, key_loads) %}{{ held }} = q_quad(batch, head, first_query + line, {{ deep(turn) }});{% endcall %}
{% endmacro %}
{% macro fetch_piece(first_key) %}
{% call(held) each_load(piece, value_quads) %}{{ held }} = v_quad(batch, key_head, {{ first_key }} + line, quad);{% endcall %}
{% endmacro %}
{% macro exchanged(i, column) %}exchange[(row + {{ i // 4 * down }}u) * {{ across + 1 }}u + {{ column }}]{% endmacro %}
  let blocks = ({{ q.extent(2) }} + {{ queries - 1 }}u) / {{ queries }}u;
{% if causal %}
  // Later queries see more keys, so those of every head start first.
  let others = {{ q.extent(0) }} * {{ q.extent(1) }} * {{ slices }};
  let first_query = (blocks - 1u - group / others) * {{ queries }}u;
  let rest = group % others;
{% else %}
  let first_query = group % blocks * {{ queries }}u;
  let rest = group / blocks;
{% endif %}
  let slice = rest % {{ slices }};
  let head = rest / {{ slices }} % {{ q.extent(1) }};
  let batch = rest / {{ slices }} / {{ q.extent(1) }};
  let key_head = head / {{ sharing }};
  // Threads lie in pairs of rows, for the reason that matmul.wgsl gives.
  let column = thread / 2u % {{ across }}u;
  let row = thread / {{ 2 * across }}u * 2u + thread % 2u;

{% if tile.holds %}
  for (var at = thread; at < {{ queries * turns * chunk }}u; at += {{ threads }}u) {
    let line = at / {{ turns * chunk }}u;
    let quad = at % {{ turns * chunk }}u;
    stage[line * {{ query_pitch }}u + quad] = select(vec4<f32>(), q_quad(batch, head, first_query + line, min(quad, {{ key_quads - 1 }}u)), quad < {{ key_quads }}u);
  }
{% endif %}
{% for i in rows[::4] %}
  var peak{{ i }} = vec4(FLOOR); var total{{ i }} = vec4<f32>();
{% endfor %}
{% for i in rows %}
 {%+ for j in own_quads %} var weighted{{ i }}_{{ j }} = vec4<f32>();{% endfor +%}
{% endfor %}
 {%+ for i in range(max(key_loads + query_loads, value_loads)) %} var next{{ i }}: vec4<f32>;{% endfor +%}

  let end = keys_end(first_query + {{ queries - 1 }}u);
  let skipped = keys_start(first_query) / {{ keys }}u;
  let all_blocks = (end + {{ keys - 1 }}u) / {{ keys }}u - skipped;
  let first_block = skipped + all_blocks * slice / {{ slices }};
  let key_blocks = skipped + all_blocks * (slice + 1u) / {{ slices }} - first_block;
  if key_blocks > 0u {
{{ fetch_chunk("first_block * %du" % keys, "0u") }}  }
  for (var key_block = 0u; key_block < key_blocks; key_block++) {
    let first_key = (first_block + key_block) * {{ keys }}u;
{% for i in rows %}
   {%+ for j in score_quads %} var scores{{ i }}_{{ j }} = vec4<f32>();{% endfor +%}
{% endfor %}
    for (var turn = 0u; turn < {{ turns }}u; turn++) {
      workgroupBarrier();
{% call(held) each_load(keys, chunk) %}stage[{{ key_start }}u + line * {{ pitch }}u + quad] = {{ within(held) }};{% endcall %}
{% call(held) each_load(0 if tile.holds else queries, chunk, key_loads) %}stage[line * {{ pitch }}u + quad] = {{ within(held) }};{% endcall %}
      workgroupBarrier();
{% if turns > 1 %}
      if turn < {{ turns - 1 }}u {
{{ fetch_chunk("first_key", "(turn + 1u)") }}      } else {
{{ fetch_piece("first_key") }}      }
{% else %}
{{ fetch_piece("first_key") -}}
{% endif %}
      for (var part = 0u; part < {{ chunk // tile.steps[0] }}u; part++) {
        let quad = part * {{ tile.steps[0] }}u;
        let own_queries = row * {{ query_pitch }}u + quad{{ " + turn * %du" % chunk if tile.holds else "" }};
        let own_keys = {{ key_start }}u + column * {{ pitch }}u + quad;
{% for step in range(tile.steps[0]) %}
        {
{% for i in rows %}
          let q{{ i }} = stage[own_queries + {{ i * down * query_pitch + step }}u];
{% endfor %}
{% for j in score_quads %}
          let k{{ j }} = transpose(mat4x4({% for lane in range(4) %}stage[own_keys + {{ (lane * keys // 4 + j * across) * pitch + step }}u]{{ "" if loop.last else ", " }}{% endfor %}));
{% for lane in "xyzw" %}
{% set k = "k%d[%d]" % (j, loop.index0) %}
         {%+ for i in rows %} scores{{ i }}_{{ j }} += q{{ i }}.{{ lane }} * {{ k }};{% endfor +%}
{% endfor %}
{% endfor %}
        }
{% endfor %}
      }
    }
{% for i in rows %}
{% for j in score_quads %}
    scores{{ i }}_{{ j }} = adjust_quad(scores{{ i }}_{{ j }}, batch, head, first_query + row + {{ i * down }}u, first_key + (column + {{ j * across }}u) * 4u);
{% endfor %}
{% endfor %}
{% for first in rows[::4] %}
    {{ exchanged(first, "column") }} = vec4({% for i in rows[first:first + 4] %}largest({{ "scores%d_0" % i if tile.quads == 1 else "max(scores%d_0, scores%d_1)" % (i, i) }}){{ "" if loop.last else ", " }}{% endfor %});
{% endfor %}
    workgroupBarrier();

{% for first in rows[::4] %}
    let old_peak{{ first }} = peak{{ first }};
    for (var j = 0u; j < {{ across }}u; j++) { peak{{ first }} = max(peak{{ first }}, {{ exchanged(first, "j") }}); }
{% for lane in "xyzw" %}
{% set i, peak, total = first + loop.index0, "peak%d.%s" % (first, lane), "total%d.%s" % (first, lane) %}
    let rescale{{ i }} = exp_nonpositive_f32(old_{{ peak }} - {{ peak }});
    {{ total }} *= rescale{{ i }};{% for j in own_quads %} weighted{{ i }}_{{ j }} *= rescale{{ i }};{% endfor +%}
{% for j in score_quads %}
    let own{{ i }}_{{ j }} = weight_quad(scores{{ i }}_{{ j }}, {{ peak }});
    stage[{{ weight_start }}u + (row + {{ i * down }}u) * {{ weight_pitch }}u + column + {{ j * across }}u] = own{{ i }}_{{ j }};
    {{ total }} += dot(own{{ i }}_{{ j }}, vec4(1.0));
{% endfor %}
{% endfor %}
{% endfor %}

    for (var turn = 0u; turn < {{ pieces }}u; turn++) {
      let first_value = first_key + turn * {{ piece }}u;
{% if pieces > 1 %}
      if turn > 0u { workgroupBarrier(); }
{% endif %}
      // Values past the end become zeros: a weight of zero would make NaN of an infinite one.
{% call(held) each_load(piece, value_quads) %}stage[{{ value_start }}u + line * {{ value_quads }}u + quad] = select(vec4<f32>(), {{ held }}, first_value + line < end);{% endcall %}
      workgroupBarrier();
{% if pieces > 1 %}
      if turn < {{ pieces - 1 }}u {
{{ fetch_piece("first_value + %du" % piece) }}      } else {
{{ fetch_chunk("first_key + %du" % keys, "0u") }}      }
{% else %}
{{ fetch_chunk("first_key + %du" % keys, "0u") -}}
{% endif %}
      for (var part = 0u; part < {{ piece // 4 // tile.steps[1] }}u; part++) {
        let quad = part * {{ tile.steps[1] }}u;
        let own_weights = {{ weight_start }}u + row * {{ weight_pitch }}u + turn * {{ piece // 4 }}u + quad;
        let own_values = {{ value_start }}u + quad * {{ 4 * value_quads }}u;
{% for step in range(tile.steps[1]) %}
        {
{% for i in rows %}
          let w{{ i }} = stage[own_weights + {{ i * down * weight_pitch + step }}u];
{% endfor %}
{% for lane in "xyzw" %}
{% set line = 4 * step + loop.index0 %}
{% for j in own_quads %}
{% set quad = "column + %du" % (j * across) %}
          let v{{ lane }}{{ j }} = stage[own_values + {{ line * value_quads }}u + {{ quad if (j + 1) * across <= value_quads else "min(%s, %du)" % (quad, value_quads - 1) }}];
         {%+ for i in rows %} weighted{{ i }}_{{ j }} += w{{ i }}.{{ lane }} * v{{ lane }}{{ j }};{% endfor +%}
{% endfor %}
{% endfor %}
        }
{% endfor %}
      }
    }
  }

{% for first in rows[::4] %}
  {{ exchanged(first, "column") }} = total{{ first }};
{% endfor %}
  workgroupBarrier();
{% for first in rows[::4] %}
  total{{ first }} = vec4<f32>();
  for (var j = 0u; j < {{ across }}u; j++) { total{{ first }} += {{ exchanged(first, "j") }}; }
{% for lane in "xyzw" %}
{% set i = first + loop.index0 %}
{% for j in own_quads %}
  if first_query + row + {{ i * down }}u < {{ q.extent(2) }} && column + {{ j * across }}u < {{ value_quads }}u {
    finish_slice(slice, batch, head, first_query + row + {{ i * down }}u, column + {{ j * across }}u, weighted{{ i }}_{{ j }}, peak{{ first }}.{{ lane }}, total{{ first }}.{{ lane }});
  }
{% endfor %}
{% endfor %}
{% endfor %}
{% endfilter %}
{% endblock %}
