{# Functions that the attention kernels share; import them with context. #}

{# Defines `<name>_quad`: four values along the depth, with zeros past its end. #}
{% macro quad_reader(name, x, depth) %}
fn {{ name }}_quad(batch: u32, head: u32, position: u32, quad: u32) -> vec4<f32> {
  let at = min(position, {{ x.extent(2) }} - 1u);
{% if x.lanes == 4 %}
  return {{ x.at("batch", "head", "at", "quad * 4u") }};
{% else %}
  var result = vec4<f32>();
  for (var i = 0u; i < min(4u, {{ depth }}u - quad * 4u); i++) { result[i] = {{ x.at("batch", "head", "at", "quad * 4u + i") }}; }
  return result;
{% endif %}
}
{% endmacro %}

{% macro scoring() %}
{{ quad_reader("q", q, depths[0]) }}
{{ quad_reader("k", k, depths[0]) }}
{{ quad_reader("v", v, depths[1]) }}
// The keys that a query can see end here.
fn keys_end(query: u32) -> u32 {
  return {{ "u32(clamp(i32(query) + %s + 1, 0, i32(%s)))" % (causal, k.extent(2)) if causal else k.extent(2) }};
}

// And they start here.
fn keys_start(query: u32) -> u32 {
  return {{ "min(u32(max(i32(query) + %s + 1 - %s, 0)), keys_end(query))" % (causal, window) if window else "0u" }};
}

fn adjust(product: f32, batch: u32, head: u32, position: u32, key: u32) -> f32 {
  let query = min(position, {{ q.extent(2) }} - 1u);
  let known_key = min(key, {{ k.extent(2) }} - 1u);
  var score = product;
{% for function, operands in steps %}
  score = {{ function }}({% for x in operands %}{{ x.at("batch", "head", "query", "known_key") if x else "score" }}{{ "" if loop.last else ", " }}{% endfor %});
{% endfor %}
  return select(score, lowest_f32(), key >= keys_end(query){{ " || key < keys_start(query)" if window else "" }});
}

fn weight(score: f32, peak: f32) -> f32 {
  return keep_nan(exp_nonpositive_f32(score - peak) * heaviest(), score);
}
{% endmacro %}

{% macro finishing() %}
// A running maximum starts finite, so that it can be subtracted from a score of minus infinity.
const FLOOR = -0x1.fffffep+127f;

// The weight of the highest score: a power of two so small that all weights add up to at most one.
// A weighted sum then overflows no sooner than the values do.
fn heaviest() -> f32 {
  return bitcast<f32>((95u + countLeadingZeros({{ key_count }})) << 23u);
}

fn finish(batch: u32, head: u32, query: u32, quad: u32, weighted: vec4<f32>, peak: f32, keys_total: f32) {
  let total = keys_total{{ " + exp_f32(%s - peak) * heaviest()" % sink.at("head") if sink else "" }};
  let is_nan = is_nan_f32(total);
  let hidden = total == 0.0 && !is_nan;
  let zeroed = {{ {"none": "%s == 0u" % key_count, "hidden": "hidden", "any": "true"}[zeroed] }};
  let result = select(weighted * (1.0 / total), vec4(select(nan_f32(), 0.0, zeroed)), hidden || is_nan);
{% if y.lanes == 4 %}
  {{ y.write("batch", "query", "head", "quad * 4u", "result") }};
{% else %}
  for (var i = 0u; i < min(4u, {{ depths[1] }}u - quad * 4u); i++) { {{ y.write("batch", "query", "head", "quad * 4u + i", "result[i]") }}; }
{% endif %}
}
{% endmacro %}

{# Defines `finish_slice`. If the keys are split, it leaves the rest to attention_merge.wgsl. #}
{% macro slicing() %}
fn finish_slice(slice: u32, batch: u32, head: u32, query: u32, quad: u32, weighted: vec4<f32>, peak: f32, total: f32) {
{% if partial %}
  if {{ slices }} > 1u {
    let row = (batch * {{ q.extent(2) }} + query) * {{ q.extent(1) }} + head;
    {{ partial.write("row", "slice", "quad * 4u", "weighted") }};
    if quad == 0u { {{ partial.write("row", "slice", "%du" % ((depths[1] + 3) // 4 * 4), "vec4(peak, total, 0.0, 0.0)") }}; }
    return;
  }
{% endif %}
  finish(batch, head, query, quad, weighted, peak, total);
}
{% endmacro %}
