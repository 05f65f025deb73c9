{% extends "reduce/rows.wgsl" %}
{# Running totals along the middle axis of `x`. A team takes a slice of `each` elements, and each
   member a stretch of that: members total their stretches, scan those totals together, then go
   over their stretches again. `carried` holds the running totals of whole slices, and with
   `only_total` this pass is the one that totals them. With `segments`, a total starts afresh
   wherever that number changes; an element of `x` stands for `grain` of those numbers. #}
{% block globals %}
struct Partial {
  value: {{ x.type }},
{% if segments %}
  segment: u32,
{% endif %}
}

var<workgroup> partials: array<Partial, {{ threads }}>;

fn partial_at(value: {{ x.type }}, column: u32) -> Partial {
{% if segments %}
  return Partial(value, {{ segments.at("min((column + 1u) * %s, %s) - 1u" % (grain, segments.extent(0))) }});
{% else %}
  return Partial(value);
{% endif %}
}

fn join(earlier: Partial, later: Partial) -> Partial {
  var joined = later;
{% if segments %}
  if earlier.segment != later.segment { return joined; }
{% endif %}
  joined.value = {{ combine }}_{{ x.kind }}(earlier.value, later.value);
  return joined;
}
{% if combine == "log_add_exp" %}

fn log_add_exp_f32(a: f32, b: f32) -> f32 {
  let high = max_f32(a, b);
  if !is_finite_f32(high) || is_inf_f32(min_f32(a, b)) { return high; }
  return high + log1p_f32(exp_f32(min(a, b) - high));
}
{% endif %}
{% endblock %}
{% block work %}
  let lines = {{ x.extent(0) }} * {{ x.extent(2) }};
  let slice = row / lines;
  let outer = (row % lines) / {{ x.extent(2) }};
  let inner = row % {{ x.extent(2) }};
  let slice_start = slice * {{ each }};
  let slice_end = min(slice_start + {{ each }}, {{ x.extent(1) }});
  let stretch = ({{ each }} + {{ team }} - 1u) / {{ team }};
  let start = min(slice_start + member * stretch, slice_end);
  let end = min(start + stretch, slice_end);

  var nothing: Partial;
  nothing.value = {{ identity }}_{{ x.kind }}();
  var total = nothing;
{# A lone member has nobody to hand its total to. #}
  for (var column = {{ "start" if only_total else "select(start, end, %s == 1u)" % team }}; column < end; column++) {
    total = join(total, partial_at({{ x.at("outer", "column", "inner") }}, column));
  }
  partials[first + member] = total;
  for (var reach = 1u; reach < {{ team }}; reach *= 2u) {
    workgroupBarrier();
    if member >= reach { total = join(partials[first + member - reach], total); }
    workgroupBarrier();
    partials[first + member] = total;
  }
  workgroupBarrier();
  if !live || start == end { return; }
{% if only_total %}
  if end == slice_end { {{ y.write("outer", "slice", "inner", "total.value") }}; }
{% else %}
  var running = nothing;
{% if carried %}
  if slice > 0u { running = partial_at({{ carried.at("outer", "slice - 1u", "inner") }}, slice_start - 1u); }
{% endif %}
  if member > 0u { running = join(running, partials[first + member - 1u]); }
  for (var column = start; column < end; column++) {
    let next = join(running, partial_at({{ x.at("outer", "column", "inner") }}, column));
    {{ y.write("outer", "column", "inner", "running.value" if exclusive else "next.value") }};
    running = next;
  }
{% endif %}
{% endblock %}
