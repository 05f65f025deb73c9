{# The arithmetic of matmul.wgsl on one stage, written out. `term` multiplies a value by a vector. #}
{% set across, down = tile.columns // tile.thread_columns, tile.rows // tile.thread_rows %}
{% set n_quads, steps = tile.columns // 4, tile.depth // 4 // tile.teams %}
{% set own_rows, own_quads = range(tile.thread_rows), range(tile.thread_columns // 4) %}
    let k_quad = {{ "team * %du" % steps if tile.teams > 1 else "0u" }};
    let a_own = {{ "side + " * (tile.buffers - 1) }}own_row * {{ tile.pitch }}u + k_quad;
    let b_own = {{ "side + " * (tile.buffers - 1) }}{{ tile.rows * tile.pitch }}u + own_quad + k_quad * {{ 4 * n_quads + skew }}u;
{% for step in range(steps) %}
    {
{% for i in own_rows %}
      let a{{ i }} = stage[a_own + {{ i * down * tile.pitch + step }}u];
{% endfor %}
{% for lane in "xyzw" %}
{% set depth = step * 4 + loop.index0 %}
{% for j in own_quads %}
      let b{{ lane }}{{ j }} = stage[b_own + {{ depth * n_quads + step * skew + j * across }}u];
     {%+ for i in own_rows %} sum{{ i }}_{{ j }} += {{ term % ("a%d.%s" % (i, lane), "b%s%d" % (lane, j)) }};{% endfor +%}
{% endfor %}
{% endfor %}
    }
{% endfor %}
