import numpy as np
import onnxruntime
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle
from tests.spatial.draws import Draw, check_runs, seeds

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
OUTPUTS = {"RNN": "y h", "GRU": "y h", "LSTM": "y h c"}
# How many of alpha and beta each takes.
ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "Elu": 1}
ACTIVATIONS |= {
    "LeakyRelu": 1,
    "ThresholdedRelu": 1,
    "Affine": 2,
    "ScaledTanh": 2,
    "HardSigmoid": 2,
}


def draw_layer(draw, kind, hidden, steps=5, batch=3, directions=2, inputs=6):
    """Every input of a layer, in order."""
    width = GATES[kind] * hidden
    values = {
        "x": draw.normal(steps, batch, inputs),
        "w": draw.normal(directions, width, inputs, scale=0.3),
        "r": draw.normal(directions, width, hidden, scale=0.5 / hidden**0.5),
        "b": draw.normal(directions, 2 * width, scale=0.2),
        "lengths": np.int32([steps, *draw.sizes(batch - 1, 0, steps)]),
        "h0": draw.normal(directions, batch, hidden),
    }
    if kind == "LSTM":
        values["c0"] = draw.normal(directions, batch, hidden)
        values["p"] = draw.normal(directions, 3 * hidden, scale=0.2)
    return values


@seeds(15)
def test_every_attribute(gpu, seed):
    draw, kind = Draw(seed), list(GATES)[seed % 3]
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    directions, hidden = 1 + (direction == "bidirectional"), draw.choice([1, 5, 8, 12, 70])
    values = draw_layer(draw, kind, hidden, draw.randint(1, 5), draw.randint(1, 3), directions)
    attributes = {"hidden_size": hidden, "direction": direction}
    if draw.flag():
        attributes["clip"] = 0.8
    if kind != "RNN":
        attributes["input_forget" if kind == "LSTM" else "linear_before_reset"] = draw.flag()
    if draw.flag():
        names = draw.choices(list(ACTIVATIONS), k=FUNCTIONS[kind] * directions)
        # onnxruntime's RNN gives each direction an alpha and a beta, used or not.
        names = names[:1] * directions if kind == "RNN" else names
        attributes["activations"] = names
        for count, name in enumerate(("activation_alpha", "activation_beta")):
            taken = [draw.uniform(0.2, 0.6) for each in names if ACTIVATIONS[each] > count]
            attributes |= {name: taken} if taken else {}
    inputs = [name if i < 3 or draw.random() < 0.7 else "" for i, name in enumerate(values)]
    constants = {name: values.pop(name) for name in "wrb"} if draw.flag() else None
    layer = node(kind, inputs, OUTPUTS[kind], **attributes)
    check(gpu, layer, values, constants, free=bool(draw.flag()) or None)


@pytest.mark.parametrize("kind", GATES)
def test_batch_first_in_float16(gpu, kind):
    """onnxruntime has only the other layout, so its inputs and outputs are transposed."""
    values = draw_layer(Draw(0), kind, 4)
    half = {name: v if name == "lengths" else v.astype(np.float16) for name, v in values.items()}
    values = {name: v.astype(values[name].dtype) for name, v in half.items()}
    attributes = {"hidden_size": 4, "direction": "bidirectional"}
    expected = oracle(
        make_model(node(kind, list(values), OUTPUTS[kind], **attributes), values), values
    )
    feeds = {name: v.swapaxes(0, 1) if name in ("x", "h0", "c0") else v for name, v in half.items()}
    model = make_model(node(kind, list(feeds), OUTPUTS[kind], layout=1, **attributes), feeds)
    expected = {name: np.float16(np.moveaxis(v, -2, 0)) for name, v in expected.items()}
    assert_close(gpu.run(model, feeds), expected)


@pytest.mark.parametrize("kind", GATES)
def test_state_larger_than_workgroup_memory(gpu, kind):
    values = draw_layer(Draw(0), kind, 344)
    layer = node(kind, list(values), OUTPUTS[kind], hidden_size=344, direction="bidirectional")
    check(gpu, layer, values, limits={"maxComputeWorkgroupStorageSize": 4096})


def test_dispatches_do_not_grow_with_length(gpu):
    draw = Draw(0)
    values = draw_layer(draw, "LSTM", 16, inputs=20)
    all_feeds = [{"x": draw.normal(steps, 1, 20)} for steps in (4, 1, 300)]
    layer = node("LSTM", "x w r b", hidden_size=16, direction="bidirectional")
    model = make_model(layer, all_feeds[0], {k: values[k] for k in "wrb"}, free={"x": ["t", 1, 20]})
    traces, dispatches = check_runs(gpu, model, all_feeds)
    assert (traces[1:], dispatches[1:]) == ([0, 0], [2, 2])


@pytest.mark.parametrize(("dtype", "per_column"), [(np.int8, True), (np.uint8, False)])
def test_dynamic_quantize_lstm(gpu, dtype, per_column):
    draw = Draw(0)
    values = draw_layer(draw, "LSTM", 8, batch=1)
    for name in "wr":
        zero = 0 if dtype == np.int8 else 121
        # Seven bits: on some processors onnxruntime's products of full bytes saturate.
        values[name] = ((values[name].swapaxes(1, 2) * 50).clip(-63, 63).round() + zero).astype(
            dtype
        )
        shape = (2, 32) if per_column else (2,)
        values[f"{name}_scale"] = draw.normal(*shape, scale=0.002, mean=0.02)
        values[f"{name}_zero"] = np.full(shape, zero, dtype)
    attributes = {"hidden_size": 8, "direction": "bidirectional", "domain": "com.microsoft"}
    layer = node("DynamicQuantizeLSTM", list(values), "y h c", **attributes)
    x = values.pop("x")
    check(gpu, layer, {"x": x}, values, free={"x": ["time", 1, 6]})

    # A batch's states share one range. With more threads, onnxruntime cuts the batch up.
    feeds = {"x": np.concatenate([x, x[::-1] / 3, -x], 1)}
    for name in ("h0", "c0"):
        values[name] = np.concatenate([values[name], values[name] / 2, -values[name]], 1)
    values["lengths"] = np.int32([len(x), 2, len(x)])
    model = make_model(layer, feeds, values, free={"x": ["time", "batch", 6]})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    assert_close(gpu.run(model, feeds), dict(zip("yhc", expected)))


@pytest.mark.parametrize("length", [-1, 6])
def test_sequence_length_out_of_range(gpu, length):
    values = draw_layer(Draw(0), "RNN", 2, batch=1, directions=1) | {"lengths": np.int32([length])}
    with pytest.raises(onnxide.Error, match="sequence length is out of range"):
        gpu.run(make_model(node("RNN", list(values), hidden_size=2), values), values)
