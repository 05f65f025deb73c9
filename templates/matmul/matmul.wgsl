{% extends "matmul/product.wgsl" %}
{# A workgroup computes one tile of the product. It stages a strip of each operand in workgroup
   memory, and fetches the next strips into registers while it multiplies. Each thread keeps a
   block of sums in named vectors, and the inner loop is unrolled over them. Indices into
   workgroup memory come from `thread` and constants alone, so they compile with no bounds check. #}
{% block memory %}
// A strip of A as [row][k / 4], then one of B as [k][column / 4].
var<workgroup> stage: array<Quad, {{ tile.shared_vectors }}>;
{% endblock %}
{% block body %}
{# The filter joins the many small pieces here, before they pass through each base. #}
{% filter string %}
{% set across, down = tile.columns // tile.thread_columns, tile.rows // tile.thread_rows %}
{% set k_quads, n_quads = tile.depth // 4, tile.columns // 4 %}
{# A flipped B is written down its columns, so each four rows start one vector later. #}
{% set skew = 1 if b_flipped and tile.padded else 0 %}
{% set b_start = tile.rows * tile.pitch %}
{% set own_rows, own_quads = range(tile.thread_rows), range(tile.thread_columns // 4) %}
{# Each strip: its name, whether it is flipped, its rows and quads as staged, its origin, where it starts. #}
{% set strips = [
  ("a", a_flipped, tile.rows, k_quads, "tile_row", "k_next", 0),
  ("b", b_flipped, tile.depth, n_quads, "k_next", "tile_column", b_start),
] %}
{% set halves = {"a": a.halves, "b": b.halves} %}
{% macro widened(name, held) %}{{ "Quad(unpack2x16float(%s.x), unpack2x16float(%s.y))" % (held, held) if halves[name] else held }}{% endmacro %}
{# A flipped strip moves in blocks of four by four, which a thread transposes in its registers. #}
{% macro each_piece() %}
{% for name, flipped, rows, quads, top, left, start in strips %}
{% set pieces = rows * quads // (4 if flipped else 1) %}
{% for i in range((pieces + threads - 1) // threads) %}
    {{ "if thread < %du " % (pieces - i * threads) if (i + 1) * threads > pieces else "" }}{
{% if flipped %}
      let r = (thread + {{ i * threads }}u) % {{ rows // 4 }}u * 4u;
      let q = (thread + {{ i * threads }}u) / {{ rows // 4 }}u;
{% else %}
      let r = (thread + {{ i * threads }}u) / {{ quads }}u;
      let q = (thread + {{ i * threads }}u) % {{ quads }}u;
{% endif %}
{{ caller(name, name ~ "_next" ~ i, flipped, quads, top, left, start) }}    }
{% endfor %}
{% endfor %}
{% endmacro %}
{% macro fetch() %}
{% call(name, held, flipped, quads, top, left, start) each_piece() %}
{% for j in range(4 if flipped else 1) %}
      {{ held }}[{{ j }}] = {{ name }}_{{ "halves" if halves[name] else "quad" }}(batch, {{ "%s + q * 4u + %du, %s + r" % (left, j, top) if flipped else "%s + r, %s + q * 4u" % (top, left) }});
{% endfor %}
{% endcall %}
{% endmacro %}
  let tiles_across = ({{ n }} + {{ tile.columns - 1 }}u) / {{ tile.columns }}u;
  let tiles_down = ({{ m }} + {{ tile.rows - 1 }}u) / {{ tile.rows }}u;
  let tile_column = group % tiles_across * {{ tile.columns }}u;
  let tile_row = group / tiles_across % tiles_down * {{ tile.rows }}u;
  let slice = group / (tiles_across * tiles_down) % {{ slices }};
  let batch = group / (tiles_across * tiles_down) / {{ slices }};
  let k_end = {{ "min((slice + 1u) * %s, %s)" % (span, k) if split else k }};
  var k_next = {{ "slice * " ~ span if split else "0u" }};

  // A thread's rows and quads are spread over the tile, so that neighbours read neighbours.
  // They lie in pairs of rows. Every load is then shared within a pair or between two pairs, which
  // lets a GPU serve twice as many threads at once.
  let own_quad = thread / 2u % {{ across }}u;
  let own_row = thread / {{ 2 * across }}u % {{ down // 2 }}u * 2u + thread % 2u;
  let team = thread / {{ across * down }}u;
{% for i in own_rows %}
 {%+ for j in own_quads %} var sum{{ i }}_{{ j }} = Quad();{% endfor +%}
{% endfor %}
{% for name, flipped, rows, quads, top, left, start in strips %}
{% for i in range((rows * quads // (4 if flipped else 1) + threads - 1) // threads) %}
  var {{ name }}_next{{ i }}: array<{{ "vec2<u32>" if halves[name] else "Quad" }}, {{ 4 if flipped else 1 }}>;
{% endfor %}
{% endfor %}

  if k_next < k_end {
{{ fetch() }}  }
  let stages = (k_end - min(k_next, k_end) + {{ tile.depth - 1 }}u) / {{ tile.depth }}u;
  for (var done = 0u; done < stages; done++) {
{% if tile.buffers == 2 %}
    // The `min` shows the compiler that it is in bounds.
    let side = min(done & 1u, 1u) * {{ tile.strips }}u;
{% endif %}
{% call(name, held, flipped, quads, top, left, start) each_piece() %}
{% set pitch = tile.pitch if name == "a" else quads %}
{% if flipped %}
{% for lane in "xyzw" %}
      stage[{{ "side + " * (tile.buffers - 1) }}{{ start }}u + (r + {{ loop.index0 }}u) * {{ pitch }}u + q{{ " + r / 4u" if skew and name == "b" else "" }}] = Quad({% for j in range(4) %}{{ widened(name, "%s[%d]" % (held, j)) }}.{{ lane }}{{ "" if loop.last else ", " }}{% endfor %});
{% endfor %}
{% else %}
      stage[{{ "side + " * (tile.buffers - 1) }}{{ start }}u + r * {{ pitch }}u + q] = {{ widened(name, held ~ "[0]") }};
{% endif %}
{% endcall %}
    workgroupBarrier();
    k_next += {{ tile.depth }}u;
{# In a branch, work on what is fetched has to wait for it. Outside one, it can follow the sums. #}
    {{ "" if unpacks is defined and tile.teams == 1 else "if k_next < k_end " }}{
{{ fetch() }}    }
{% block arithmetic scoped %}
{{ rendered("matmul/matmul_stage.wgsl", tile=tile, skew=skew, term="%s * %s") -}}
{% endblock %}
{% if tile.buffers == 1 or tile.teams > 1 %}
    workgroupBarrier();
{% endif %}
  }

{% if tile.teams > 1 %}
{% set tile_quads = tile.rows * n_quads %}
{% for i in own_rows %}
{% for j in own_quads %}
  stage[team * {{ tile_quads }}u + (own_row + {{ i * down }}u) * {{ n_quads }}u + own_quad + {{ j * across }}u] = sum{{ i }}_{{ j }};
{% endfor %}
{% endfor %}
  workgroupBarrier();
  {{ "if thread < %du" % tile_quads if tile_quads < threads else "for (var turn = 0u; turn < %du; turn++)" % (tile_quads // threads) }} {
    let i = thread{{ "" if tile_quads < threads else " + turn * %du" % threads }};
    let sum = {% for t in range(tile.teams) %}stage[i + {{ t * tile_quads }}u]{{ "" if loop.last else " + " }}{% endfor %};
    finish(slice, batch, tile_row + i / {{ n_quads }}u, tile_column + i % {{ n_quads }}u * 4u, sum);
  }
{% else %}
{# Each write holds all the fused work, so a loop over four of them compiles much sooner than all
   written out. A sum past an edge gives way to the first, which is written again: with no branch
   between them, the four load what they need at the same time. #}
{% set turn = max(4 // own_quads | length, 1) %}
  let column = tile_column + own_quad * 4u;
  let end = select(0u, min(tile_row + {{ tile.rows }}u, {{ m }}), column < {{ n }});
  for (var row = tile_row + own_row; row < end; row += {{ turn * down }}u) {
{% for i in own_rows[:turn] %}
{% for j in own_quads %}
    let at{{ i }}_{{ j }} = vec2(row + {{ i * down }}u, column + {{ 4 * j * across }}u);
    let inside{{ i }}_{{ j }} = all(at{{ i }}_{{ j }} < vec2(end, {{ n }}));
{% if split == "atomic" %}
    if inside{{ i }}_{{ j }} { finish_inside(slice, batch, at{{ i }}_{{ j }}.x, at{{ i }}_{{ j }}.y, sum{{ i }}_{{ j }}); }
{% else %}
    let to{{ i }}_{{ j }} = select(at0_0, at{{ i }}_{{ j }}, inside{{ i }}_{{ j }});
    finish_inside(slice, batch, to{{ i }}_{{ j }}.x, to{{ i }}_{{ j }}.y, select(sum0_0, sum{{ i }}_{{ j }}, inside{{ i }}_{{ j }}));
{% endif %}
{% endfor %}
{% endfor %}
{% for i in own_rows[turn:] %}
   {%+ for j in own_quads %} sum{{ i - turn }}_{{ j }} = sum{{ i }}_{{ j }};{% endfor +%}
{% endfor %}
  }
{% endif %}
{% endfilter %}
{% endblock %}
