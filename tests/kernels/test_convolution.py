"""Conv against onnxruntime, on each of its kernels."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array

CASES = {
    "three channels": ((2, 3, 17, 19), (16, 3, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 2]}),
    "groups": ((1, 32, 6, 5), (20, 16, 3, 2), {"group": 2, "dilations": [2, 1]}),
    "pointwise": ((2, 20, 5, 5), (12, 20, 1, 1), {}),
    "strided pointwise": ((1, 20, 5, 5), (12, 20, 1, 1), {"strides": [2, 2]}),
    "depthwise": ((2, 16, 9, 9), (16, 1, 3, 3), {"group": 16, "pads": [1] * 4, "strides": [2, 2]}),
    "depth multiplier": ((1, 3, 7, 6), (6, 1, 2, 3), {"group": 3, "auto_pad": "SAME_LOWER"}),
    "one dimension": ((1, 6, 29), (4, 3, 9), {"group": 2, "dilations": [2]}),
    "three dimensions": (
        (1, 2, 5, 6, 7),
        (9, 2, 2, 3, 2),
        {"auto_pad": "SAME_UPPER", "strides": [1, 2, 3]},
    ),
    "many channels into few": ((1, 70, 4, 9), (2, 70, 2, 3), {"pads": [1] * 4}),
    "many channels into few, dilated": (
        (2, 28, 6, 9),
        (3, 28, 3, 3),
        {"pads": [2, 0, 1, 3], "dilations": [2, 1]},
    ),
    "many channels into few, strided": ((1, 72, 5, 9), (5, 72, 2, 3), {"strides": [1, 2]}),
    "groups of eight": ((2, 16, 5, 7), (16, 8, 3, 3), {"group": 2, "pads": [1] * 4}),
    "groups of four, dilated": ((1, 24, 11), (12, 8, 3), {"group": 3, "dilations": [2]}),
    "large depthwise": ((1, 4, 3, 20), (4, 1, 3, 13), {"group": 4, "pads": [1, 6, 1, 6]}),
    "empty batch": ((0, 3, 5, 5), (8, 3, 3, 3), {}),
}


@pytest.mark.parametrize("name", CASES)
def test_with_free_sizes(gpu, name):
    x, w, attributes = CASES[name]
    free = {"x": ["batch", x[1], *(f"extent{axis}" for axis in range(len(x) - 2))]}
    constants = {"w": random_array(w, seed=1), "b": random_array(w[:1], seed=2)}
    check(
        gpu,
        node("Conv", "x w b", **attributes),
        {"x": random_array(x)},
        constants,
        free=free,
        atol=1e-4,
    )


@pytest.mark.parametrize(
    ("activation", "params"),
    [("LeakyRelu", [0.1]), ("Clip", [0.0, 2.0]), ("HardSigmoid", [0.2, 0.5])],
)
def test_fused_conv(gpu, activation, params):
    feeds = {"x": random_array((1, 4, 5, 5)), "w": random_array((8, 4, 3, 3), seed=1)}
    feeds |= {"b": random_array((8,)), "z": random_array((1, 8, 3, 3))}
    fused = node(
        "FusedConv",
        "x w b z",
        activation=activation,
        activation_params=params,
        domain="com.microsoft",
    )
    check(gpu, fused, feeds, atol=1e-4)


def test_a_residual_block_is_two_dispatches_and_keeps_one_copy_of_its_weights(gpu):
    async def measure(model, feeds):
        device = await onnxide.request_device()
        async with await onnxide.load(model, device=device, cpu_fallback=False) as session:
            await session.run(feeds)
            before = device._counters()["dispatches"]
            outputs = await session.run(feeds)
            return outputs, device._counters()["dispatches"] - before, device.memory().live

    feeds = {"x": random_array((1, 8, 6, 6))}
    weights = {
        "w1": random_array((2048, 8, 3, 3)),
        "w2": random_array((8, 2048, 1, 1)) / np.float32(64),
    }
    nodes = [
        node("Conv", "x w1", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        node("Conv", "r1 w2", "c2"),
        node("Add", "c2 x", "sum"),
        node("Relu", "sum"),
    ]
    model = make_model(nodes, feeds, weights)
    outputs, dispatches, live = gpu.call(measure, model, feeds)
    assert_close(outputs, oracle(model, feeds), atol=1e-4)
    assert dispatches == 2
    activations = 2048 * 36 * 4
    assert live < 1.3 * sum(weight.nbytes for weight in weights.values()) + activations


@pytest.mark.parametrize(
    ("pads", "fill", "folds"),
    [
        ([0, 0, 0, 1, 0, 0, 1, 2], 0, True),
        ([0] * 8, 5, True),
        ([0, 0, 0, 1, 0, 0, 1, 2], 5, False),
        ([0, 0, -1, 1, 0, 0, 1, 0], 0, False),
        ([1, 0, 0, 1, 0, 0, 1, 2], 0, False),
    ],
)
def test_padding_with_zeros_joins_the_window(gpu, pads, fill, folds):
    async def run(model, feeds):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            return await session.run(feeds), "".join(session.shaders())

    feeds = {"x": random_array((1, 4, 7, 6))}
    constants = {"pads": pads, "fill": np.float32(fill), "w": random_array((4, 1, 3, 3))}
    window = {"group": 4, "strides": [2, 2], "auto_pad": "SAME_LOWER"}
    nodes = [node("Pad", "x pads fill", "padded"), node("Conv", "padded w", **window)]
    model = make_model(nodes, feeds, constants)
    outputs, code = gpu.call(run, model, feeds)
    assert_close(outputs, oracle(model, feeds), atol=1e-4)
    assert ("fn pad" not in code) == folds
