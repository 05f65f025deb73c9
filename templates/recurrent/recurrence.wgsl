{% extends "base/kernel.wgsl" %}
{# A workgroup takes `own` units of one sequence, in one direction, through `span` steps. The next
   round goes on from there, and finds the states in `last`. Its memory holds the hidden state,
   one more vector and the gates' sums; if they do not fit, `spill` does.
   A cell fills `step`, in which `time` is its place in the sequence. Only while `running` may it
   work, but it must reach each `multiply` and `settle()`. #}
{% block globals %}
{% set formulas = {
  "relu": "relu_f32(x)",
  "tanh": "tanh_f32(x)",
  "sigmoid": "sigmoid_f32(x)",
  "affine": "alpha * x + beta",
  "leakyrelu": "prelu_f32(x, alpha)",
  "thresholdedrelu": "select(0.0, x, x > alpha)",
  "scaledtanh": "alpha * tanh_f32(beta * x)",
  "hardsigmoid": "hard_sigmoid_f32(x, alpha, beta)",
  "elu": "elu_f32(x, alpha)",
  "softsign": "softsign_f32(x)",
  "softplus": "softplus_f32(x)",
} %}
const HIDDEN = {{ hidden }}u;
const OWN = {{ own }}u;
const STATE = 0u;
const EXTRA = HIDDEN;
const SUMS = EXTRA + OWN;
var<private> direction: u32;
var<private> sequence: u32;
var<private> first_own: u32;
{% if rounds %}
var<workgroup> rounds_done: u32;
{% endif %}

{% if spill %}
{% set line = "sequence * %du + direction" % (backwards | length) %}
fn recall(i: u32) -> f32 { return {{ spill.at(line, "i") }}; }
fn keep(i: u32, value: f32) { {{ spill.write(line, "i", "value") }}; }
fn settle() { storageBarrier(); }
{% else %}
var<workgroup> memory: array<f32, {{ floats }}>;
fn recall(i: u32) -> f32 { return memory[i]; }
fn keep(i: u32, value: f32) { memory[i] = value; }
fn settle() { workgroupBarrier(); }
{% endif %}

fn clipped(x: f32) -> f32 {
  return {{ "keep_nan(clamp(x, -%s, %s), x)" % (clip, clip) if clip else "x" }};
}
{% for choices in activations %}

fn activate_{{ "fgh"[loop.index0] }}(x: f32) -> f32 {
{% for name, alpha, beta in choices %}
  {{ "" if loop.last else "if direction == 0u " }}{
{% if "alpha" in formulas[name] %}
    let alpha = {{ alpha }};
    let beta = {{ beta }};
{% endif %}
    return {{ formulas[name] }};
  }
{% endfor %}
}
{% endfor %}

// What the input and the biases add to a gate.
fn incoming(time: u32, gate: u32, unit: u32) -> f32 {
  return {{ projected.at("time", "sequence", "direction", "gate * HIDDEN + unit") }};
}

// Where a unit's place in the second vector is.
fn extra(unit: u32) -> u32 { return EXTRA + unit - first_own; }

fn recalled(gate: u32, unit: u32) -> f32 { return recall(SUMS + gate * OWN + unit - first_own); }

fn gate_input(time: u32, gate: u32, unit: u32) -> f32 {
  return incoming(time, gate, unit) + recalled(gate, unit);
}

fn emit(time: u32, unit: u32, value: f32) {
  keep(STATE + unit, value);
  {{ y.write("time", "direction", "sequence", "unit", "value") }};
}

// The sums of some gates: the vector at `source` times the weights. Neighbouring threads read
// neighbouring weights, and several reads are under way at once.
fn weigh(thread: u32, source: u32, first_gate: u32, end_gate: u32) {
{% set lanes, unrolled = weights.lanes, loads %}
{% if quantise_state %}
  // The vector is rounded to 256 levels that span it and zero.
  var span = vec2(0.0);
  for (var k = 0u; k < HIDDEN; k += {{ unrolled }}u) {
{% for i in range(unrolled) %}
    span = max(span, vec2(-1.0, 1.0) * recall(source + min(k + {{ i }}u, HIDDEN - 1u)));
{% endfor %}
  }
  let level = select(div_f32(span.x + span.y, 255.0), 1.0, span.x + span.y == 0.0);
  let zero = round(div_f32(span.x, level));
  let per_level = div_f32(1.0, level);
{% endif %}
{% set across = threads // teams %}
  let team = thread / {{ across }}u;
  for (var place = first_gate * OWN + thread % {{ across }}u * {{ lanes }}u; place < end_gate * OWN; place += {{ across * lanes }}u) {
    let column = {{ "place" if own == hidden else "place / OWN * HIDDEN + min(first_own + place %% OWN, HIDDEN - %du)" % lanes }};
    var sum = {{ weights.type }}();
    for (var turn = 0u; turn < {{ (hidden + teams - 1) // teams }}u; turn += {{ unrolled }}u) {
{% for i in range(unrolled) %}
      let k{{ i }} = {{ "(turn + %du) * %du + team" % (i, teams) if teams > 1 else "turn + %du" % i }};
      let weight{{ i }} = {{ weights.at("direction", ("min(k%d, HIDDEN - 1u)" if hidden % teams else "k%d") % i, "column") }};
{% endfor %}
{% for i in range(unrolled) %}
{% set value = "recall(source + k%d)" % i %}
      {{ "if k%d < HIDDEN { " % i if hidden % teams else "" }}sum += {{ "min(round(%s * per_level), 255.0 - zero)" % value if quantise_state else value }} * weight{{ i }};{{ " }" if hidden % teams else "" }}
{% endfor %}
    }
{% for lane in range(lanes) %}
    keep(SUMS + team * {{ gates * own }}u + place + {{ lane }}u, sum{{ "[%d]" % lane if lanes > 1 else "" }}{{ " * level" if quantise_state else "" }});
{% endfor %}
  }
}

fn multiply(thread: u32, running: bool, source: u32, first_gate: u32, end_gate: u32) {
  if running { weigh(thread, source, first_gate, end_gate); }
  settle();
{% if teams > 1 %}
  for (var place = thread; place < {{ gates * own }}u; place += {{ threads }}u) {
    var sum = 0.0;
    for (var team = 0u; team < {{ teams }}u; team++) { sum += recall(SUMS + team * {{ gates * own }}u + place); }
    keep(SUMS + place, sum);
  }
  settle();
{% endif %}
}
{% endblock %}
{% block body %}
{% set parts, states = (hidden + own - 1) // own, initial | length %}
  let part = group % {{ parts }}u;
  first_own = part * OWN;
  direction = group / {{ parts }}u % {{ backwards | length }}u;
  sequence = group / {{ parts * backwards | length }}u;
  let end_own = min(first_own + OWN, HIDDEN);
{% if rounds %}
  if thread == 0u {
    let done = {{ last.at("%du" % (2 * states), "direction", "sequence", "part") }};
    {{ last.write("%du" % (2 * states), "direction", "sequence", "part", "done + 1.0") }};
    rounds_done = u32(done);
  }
  let done = workgroupUniformLoad(&rounds_done);
  // The last round writes the first planes.
  let plane = ({{ rounds }} - 1u - done) % 2u * {{ states }}u;
{% else %}
  let done = 0u;
  let plane = 0u;
{% endif %}
  let start = done * {{ span }};
  let steps = {{ y.extent(0) }};
  var length = steps;
{% if lengths %}
  length = u32({{ lengths.at("sequence") }});
  if length > steps {
    {{ bad_length }};
    length = 0u;
  }
{% endif %}
  let backwards = {{ "direction == 1u" if backwards | length == 2 else backwards[0] | lower }};
{% for state in initial %}
  for (var unit = {{ "thread; unit < HIDDEN" if loop.first else "first_own + thread; unit < end_own" }}; unit += {{ threads }}u) {
    var state = {{ state.at("direction", "sequence", "unit") if state else "0.0" }};
{% if rounds %}
    if done > 0u { state = {{ last.at("%du - plane" % (states + loop.index0), "direction", "sequence", "unit") }}; }
{% endif %}
    keep({{ "STATE + unit" if loop.first else "extra(unit)" }}, state);
  }
{% endfor %}
  settle();

  for (var step = start; step < min(steps, start + {{ span }}); step++) {
    let running = step < length;
    let time = select(step, length - 1u - step, backwards);
    // The loops over units that start here are empty once the sequence has ended.
    let first_unit = select(HIDDEN, first_own + thread, running);
{% block step %}{% endblock %}
{% if lengths %}
    for (var unit = select(first_own + thread, HIDDEN, running); unit < end_own; unit += {{ threads }}u) {
      {{ y.write("step", "direction", "sequence", "unit", "0.0") }};
    }
{% endif %}
    settle();
  }

  // As in onnxruntime, an empty sequence ends in zeros.
  for (var unit = first_own + thread; unit < end_own; unit += {{ threads }}u) {
{% for state in initial %}
    {{ last.write("plane + %du" % loop.index0, "direction", "sequence", "unit", "select(0.0, recall(%s), length > 0u)" % ("STATE + unit" if loop.first else "extra(unit)")) }};
{% endfor %}
  }
{% endblock %}
