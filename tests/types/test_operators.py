"""Attributes, old opsets, mixed types and bad input of the element-wise operators."""

import math

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, random_array

X = random_array((3, 5, 6)) * 3
MICROSOFT = {"domain": "com.microsoft"}


def test_activation_parameters(gpu):
    nodes = [
        node("LeakyRelu", "x", "leaky", alpha=-0.3),
        node("Elu", "x", "elu", alpha=2.0),
        node("Celu", "x", "celu", alpha=0.7),
        node("Selu", "x", "selu", alpha=1.1, gamma=3.0),
        node("HardSigmoid", "x", "hard", alpha=0.4, beta=0.1),
        node("ThresholdedRelu", "x", "threshold", alpha=-1.0),
        node("Shrink", "x", "shrink", bias=0.75, lambd=1.5),
        node("Swish", "x", "swish", alpha=0.5),
    ]
    check(gpu, nodes, {"x": X}, opset=24)


def test_microsoft_gelus(gpu):
    nodes = [
        node("Gelu", "x", "gelu", **MICROSOFT),
        node("BiasGelu", "x bias", "biased", **MICROSOFT),
        node("FastGelu", "x", "fast", **MICROSOFT),
        node("FastGelu", "x bias", "fast_biased", **MICROSOFT),
        node("QuickGelu", "x", "quick", **MICROSOFT),
    ]
    check(gpu, nodes, {"x": X, "bias": random_array(6, seed=1)}, free=True)


def test_microsoft_gates(gpu):
    """onnxruntime has most of these only for its GPU providers."""
    clamped = {"limit": 2.0, "activation_alpha": 1.7, "activation_beta": 1.0}
    nodes = [
        node("BiasSplitGelu", "x bias", "split", **MICROSOFT),
        node("BiasAdd", "x bias x", "added", **MICROSOFT),
        node("SwiGLU", "x", "clamped", **clamped, **MICROSOFT),
        node("ScaledSiLU", "x", "scaled", alpha=0.5, **MICROSOFT),
    ]
    feeds = {"x": X, "bias": random_array(6, seed=1)}
    value, gate = np.split(X + feeds["bias"], 2, -1)
    low, linear = np.minimum(X[..., :3], 2), np.clip(X[..., 3:], -2, 2)
    expected = {
        "split": value * gate / 2 * np.vectorize(math.erfc)(-gate / math.sqrt(2)),
        "added": 2 * X + feeds["bias"],
        "clamped": low / (1 + np.exp(-1.7 * low)) * (linear + 1),
        "scaled": X / 2 / (1 + np.exp(-X / 2)),
    }
    expected = {name: value.astype(np.float32) for name, value in expected.items()}
    assert_close(gpu.run(make_model(nodes, feeds), feeds), expected)


def test_variadic_operators_broadcast_more_inputs_than_there_are_bindings(gpu):
    shapes = [(3, 1, 1), (5, 1), (7,), ()] * 3
    feeds = {f"x{i}": random_array(shape, seed=i) for i, shape in enumerate(shapes)}
    nodes = [node(name, list(feeds), name) for name in ("Max", "Mean")]
    nodes.append(node("Sum", "x0", "alone"))
    check(gpu, nodes, feeds, limits={"maxStorageBuffersPerShaderStage": 8})


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_clip_with_missing_and_crossed_bounds(gpu, dtype):
    x = np.array([-np.inf, -2, 0.5, 3, np.inf, np.nan], dtype)
    nodes = [
        node("Clip", "x low", "above"),
        node("Clip", ["x", "", "high"], "below"),
        node("Clip", "x high low", "crossed"),
    ]
    check(gpu, nodes, {"x": x, "low": dtype(-1), "high": dtype(1)})


def test_clip_with_attributes(gpu):
    nodes = [node("Clip", "x", "both", min=-1.0, max=0.25), node("Clip", "x", "one", max=2.0)]
    check(gpu, nodes, {"x": X}, opset=7)


def test_is_inf_by_sign(gpu):
    flags = [(0, 0), (0, 1), (1, 0)]
    nodes = [node("IsInf", "x", f"y{a}{b}", detect_negative=a, detect_positive=b) for a, b in flags]
    check(gpu, nodes, {"x": np.array([-np.inf, np.nan, 1, np.inf, -3e38], np.float32)})


@pytest.mark.parametrize(
    ("base", "exponent"),
    [
        (np.float32([-2, 0.5, 3, 0, -1]), np.int64([3, -2, 0, 2, 2**40 + 1])),
        (np.float16([1.001, -2, 9]), np.float32([2049.5, 3, 0.5])),
        (np.int32([3, 49, 2, -3, 10, 2]), np.float32([19, 0.5, -1, 3, 1.5, 0])),
        (np.int64([7, -2, 1, -1]), np.int32([18, 41, -3, -3])),
    ],
    ids=lambda x: x.dtype.name,
)
def test_pow_of_mixed_types(gpu, base, exponent):
    check(gpu, node("Pow", "x e"), {"x": base, "e": exponent})


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_shrink_of_integers_is_exact(gpu, dtype):
    top = int(np.iinfo(dtype).max)
    items = [v for v in (*range(-5, 6), top, top - 1, -top) if v >= np.iinfo(dtype).min]
    feeds = {"x": np.array(items, dtype)}
    actual = gpu.run(make_model(node("Shrink", "x", bias=1.5, lambd=2.0), feeds), feeds)
    assert actual["y"].tolist() == [v + 2 if v < -2 else v - 2 if v > 2 else 0 for v in items]


def test_empty_tensors_and_scalars(gpu):
    feeds = {"empty": np.zeros((2, 0, 3), np.int8), "one": np.array(-7, np.int8)}
    nodes = [node("Mul", "empty one", "none"), node("Abs", "one", "seven")]
    check(gpu, nodes, feeds)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (node("Add", "f32 f16"), "one type, not float32 and float16"),
        (node("Where", "f32 f32 f32"), "condition is float32"),
        (node("Clip", "f32 f32"), "a bound must be one value"),
        (node("BitShift", "u8 u8", direction="UP"), "LEFT or RIGHT"),
        (node("Mod", "u8 u8", fmod=2), "fmod must be 0 or 1"),
        (node("Gelu", "f32", approximate="erf"), "'none' or 'tanh'"),
        (node("BiasSplitGelu", "f32 f32", **MICROSOFT), "must be even"),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_bad_nodes_name_their_fault(gpu, item, message):
    feeds = {"f32": np.ones(3, np.float32), "f16": np.ones(3, np.float16), "u8": np.ones(3, "u1")}
    with pytest.raises(onnxide.Error, match=message):
        gpu.run(make_model(item, feeds), feeds)
