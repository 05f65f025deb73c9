{% extends "conv/convolution.wgsl" %}
{# The same on words of four channels, each a byte. The weights' zero points come off a stage at a
   time: sum a (b - q) = sum ab - q sum a. #}
{% block outside %}{{ outside.at() }}{% endblock %}
{% block memory %}
{{ super() }}
fn dot_columns(word: i32, columns: Quad) -> Quad {
  return Quad({% for lane in "xyzw" %}i32({{ dot }}(u32(word), u32(columns.{{ lane }}))){{ "" if loop.last else ", " }}{% endfor %});
}
{% endblock %}
{% block arithmetic %}
{{ rendered("matmul/matmul_stage.wgsl", tile=tile, skew=skew, term="dot_columns(%s, %s)") -}}
{% if w_zero %}
{% for j in own_quads %}
    let zeros{{ j }} = {{ w_zero.at("batch", "min(tile_column + (own_quad + %du) * 4u, %s - 4u)" % (j * across, n)) }};
{% endfor %}
{% for i in own_rows %}
    let row_sum{{ i }} = dot(Quad(1), {% for step in range(k_quads // tile.teams) %}dot_columns(0x01010101, stage[a_own + {{ i * down * tile.pitch + step }}u]){{ "" if loop.last else " + " }}{% endfor %});
   {%+ for j in own_quads %} sum{{ i }}_{{ j }} -= row_sum{{ i }} * zeros{{ j }};{% endfor +%}
{% endfor %}
{% endif %}
{% endblock %}
