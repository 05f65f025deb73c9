{% extends "base/per_element.wgsl" %}
{# The Threefry-2x32 cipher of Salmon et al. turns an index into 64 random bits. #}
{% block element %}
  let keys = array({{ key[0] }}, {{ key[1] }}, {{ key[0] }} ^ {{ key[1] }} ^ 0x1bd11bdau);
  var bits = vec2(at[0] + keys[0], {{ iteration }} + keys[1]);
{% for stage in range(1, 6) %}
{% for turn in ((13, 15, 26, 6) if stage % 2 else (17, 29, 16, 24)) %}
  bits.x += bits.y;
  bits.y = ((bits.y << {{ turn }}u) | (bits.y >> {{ 32 - turn }}u)) ^ bits.x;
{% endfor %}
  bits += vec2(keys[{{ stage % 3 }}], keys[{{ (stage + 1) % 3 }}] + {{ stage }}u);
{% endfor %}
  // The middle of one of 2^23 steps, so never 0 or 1.
  let fraction = (vec2<f32>(bits >> vec2(9u)) + 0.5) * 0x1p-23f;
{% if distribution == "normal" %}
  return sqrt_f32(-2.0 * log_f32(fraction.x)) * cos_f32(6.283185307 * fraction.y);
{% elif distribution == "gumbel" %}
  return -log_f32(-log_f32(fraction.x));
{% else %}
  return fraction.x;
{% endif %}
{% endblock %}
