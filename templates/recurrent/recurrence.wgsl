{% extends "base/kernel.wgsl" %}
{# A workgroup takes one sequence, in one direction, through `span` steps. The group that goes on
   from there runs in a later dispatch, and finds the states in `last`. Its memory holds
   the gates' sums, the hidden state and one more vector; if they do not fit, `spill` does.
   A cell fills `step`, in which `time` is its place in the sequence. Only while `running` may it
   work, but it must reach each `settle()`. #}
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
const STATE = {{ width }}u;
const EXTRA = STATE + HIDDEN;
var<private> direction: u32;
var<private> sequence: u32;

{% if spill %}
{% set own = "sequence * %du + direction" % (backwards | length) %}
fn recall(i: u32) -> f32 { return {{ spill.at(own, "i") }}; }
fn keep(i: u32, value: f32) { {{ spill.write(own, "i", "value") }}; }
fn settle() { storageBarrier(); }
{% else %}
var<workgroup> memory: array<f32, EXTRA + HIDDEN>;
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

fn gate_input(time: u32, gate: u32, unit: u32) -> f32 {
  return incoming(time, gate, unit) + recall(gate * HIDDEN + unit);
}

fn emit(time: u32, unit: u32, value: f32) {
  keep(STATE + unit, value);
  {{ y.write("time", "direction", "sequence", "unit", "value") }};
}

// The sums of some gates: the vector at `source` times the weights. Neighbouring threads read
// neighbouring weights, and several reads are under way at once.
fn multiply(thread: u32, source: u32, first_gate: u32, end_gate: u32) {
{% set lanes, unrolled = weights.lanes, loads %}
{% if quantise_state %}
  // The vector is rounded to 256 levels that span it and zero.
  var span = vec2(0.0);
  for (var k = 0u; k < HIDDEN; k += {{ unrolled }}u) {
{% for i in range(unrolled) %}
    span = max(span, vec2(-1.0, 1.0) * recall(source + k + {{ i }}u));
{% endfor %}
  }
  let level = select(div_f32(span.x + span.y, 255.0), 1.0, span.x + span.y == 0.0);
  let zero = round(div_f32(span.x, level));
  let per_level = div_f32(1.0, level);
{% endif %}
  for (var column = first_gate * HIDDEN + thread * {{ lanes }}u; column < end_gate * HIDDEN; column += {{ threads * lanes }}u) {
    var sum = {{ weights.type }}();
    for (var k = 0u; k < HIDDEN; k += {{ unrolled }}u) {
{% for i in range(unrolled) %}
      let weight{{ i }} = {{ weights.at("direction", "k + %du" % i, "column") }};
{% endfor %}
{% for i in range(unrolled) %}
{% set value = "recall(source + k + %du)" % i %}
      sum += {{ "min(round(%s * per_level), 255.0 - zero)" % value if quantise_state else value }} * weight{{ i }};
{% endfor %}
    }
{% for lane in range(lanes) %}
    keep(column + {{ lane }}u, sum{{ "[%d]" % lane if lanes > 1 else "" }}{{ " * level" if quantise_state else "" }});
{% endfor %}
  }
}
{% endblock %}
{% block body %}
  direction = group % {{ backwards | length }}u;
  sequence = group / {{ backwards | length }}u % {{ y.extent(2) }};
  let start = group / {{ backwards | length }}u / {{ y.extent(2) }} * {{ span }};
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
  for (var unit = thread; unit < HIDDEN; unit += {{ threads }}u) {
{% for state in initial %}
    var state{{ loop.index0 }} = {{ state.at("direction", "sequence", "unit") if state else "0.0" }};
    if start > 0u { state{{ loop.index0 }} = {{ last.at("%du" % loop.index0, "direction", "sequence", "unit") }}; }
    keep(STATE + {{ loop.index0 }}u * HIDDEN + unit, state{{ loop.index0 }});
{% endfor %}
  }
  settle();

  for (var step = start; step < min(steps, start + {{ span }}); step++) {
    let running = step < length;
    let time = select(step, length - 1u - step, backwards);
    // The loops over units that start here are empty once the sequence has ended.
    let first_unit = select(HIDDEN, thread, running);
{% block step %}{% endblock %}
{% if lengths %}
    for (var unit = select(thread, HIDDEN, running); unit < HIDDEN; unit += {{ threads }}u) {
      {{ y.write("step", "direction", "sequence", "unit", "0.0") }};
    }
{% endif %}
    settle();
  }

  // As in onnxruntime, an empty sequence ends in zeros.
  for (var unit = thread; unit < HIDDEN; unit += {{ threads }}u) {
{% for state in initial %}
    {{ last.write("%du" % loop.index0, "direction", "sequence", "unit", "select(0.0, recall(STATE + %du * HIDDEN + unit), length > 0u)" % loop.index0) }};
{% endfor %}
  }
{% endblock %}
