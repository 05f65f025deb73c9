import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node
from tests.spatial.draws import Draw, check_runs, seeds

MICROSOFT = "com.microsoft"


@seeds(4)
def test_layer_norms(gpu, seed):
    draw = Draw(seed)
    shape = [*draw.sizes(draw.randint(1, 2), 1, 4), draw.choice([5, 16, 67])]
    axis, dtype = draw.randrange(-len(shape), len(shape)), draw.choice([np.float32, np.float16])
    feeds = {"x": draw.normal(*shape, mean=2, dtype=dtype)}
    feeds |= {name: draw.normal(*shape[axis:], dtype=dtype) for name in ("scale", "bias")}
    nodes = [
        node("LayerNormalization", "x scale bias", "y mean inverse", axis=axis, epsilon=0.01),
        node("RMSNormalization", "x scale", "rms", axis=axis),
        node("SimplifiedLayerNormalization", "x scale", "simple", axis=axis, epsilon=1e-6),
    ]
    check(gpu, nodes, feeds, free=bool(draw.flag()) or None)


@pytest.mark.parametrize("skip_shape", [(2, 3, 20), (3, 20)])
def test_skip_layer_norms(gpu, skip_shape):
    draw = Draw(0)
    feeds = {"x": draw.normal(2, 3, 20), "skip": draw.normal(*skip_shape)}
    constants = {name: draw.normal(20) for name in ("gamma", "beta", "bias")}
    full, simple = "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"
    nodes = [
        node(full, "x skip gamma beta bias", ["y", "", "", "sum"], domain=MICROSOFT),
        node(simple, "x skip gamma", ["z", "", "", "plain_sum"], domain=MICROSOFT, epsilon=0.1),
    ]
    check(
        gpu,
        nodes,
        feeds,
        constants,
        outputs=["y", "sum", "z", "plain_sum"],
        free={"x": ["n", 3, 20]},
    )


@pytest.mark.parametrize("optional", [True, False])
def test_embed_layer_norm(gpu, optional):
    draw = Draw(0)
    feeds = {"ids": np.int32([[3, 0, 8], [1, 1, 5]]), "mask": np.int32([[1, 1, 1], [1, 0, 0]])}
    feeds |= {"kinds": np.int32([[0, 0, 1], [1, 0, 1]]), "places": np.int32([[4, 2, 0]])}
    tables = {"words": (9, 12), "positions": (5, 12), "segments": (2, 12), "g": (12,), "b": (12,)}
    inputs = ["ids", "kinds", "words", "positions", "segments", "g", "b", "mask", "places"]
    inputs = inputs if optional else ["ids", "", "words", "positions", "", "g", "b"]
    embed = node("EmbedLayerNormalization", inputs, "y count sum", domain=MICROSOFT)
    check(gpu, embed, feeds, {name: draw.normal(*shape) for name, shape in tables.items()})


@seeds(8)
def test_batch_norm(gpu, seed):
    draw = Draw(seed)
    shape = draw.sizes(draw.randint(2, 5), 2, 5)
    opset, outputs, attributes = [
        (15, "y", {}),
        (15, "y m v", {"training_mode": 1, "momentum": 0.7}),
        (7, "y", {"spatial": 0}),
        (9, "y m v saved_m saved_v", {}),
    ][seed % 4]
    each = shape[1:] if "spatial" in attributes else shape[1:2]
    values = {name: draw.normal(*each) for name in ("scale", "bias", "mean")}
    values["var"] = np.abs(draw.normal(*each))
    norm = node("BatchNormalization", "x scale bias mean var", outputs, epsilon=0.01, **attributes)
    draw.check(gpu, norm, {"x": draw.normal(*shape), **values}, opset=opset)


def test_batch_norm_of_constants_is_one_dispatch(gpu):
    draw = Draw(0)
    constants = {name: np.abs(draw.normal(5000)) for name in ("scale", "bias", "mean", "var")}
    feeds = {"x": draw.normal(2, 5000, 3)}
    model = make_model(node("BatchNormalization", "x scale bias mean var"), feeds, constants)
    assert check_runs(gpu, model, [feeds, feeds])[1][1] == 1


@seeds(6)
def test_instance_and_group_norm(gpu, seed):
    draw = Draw(seed)
    groups, plane = draw.randint(1, 3), draw.choice([[7], [3, 5], [2, 3, 4], [70, 71]])
    channels = groups * draw.randint(1, 3)
    name, opset, count, attributes = [
        ("InstanceNormalization", 22, channels, {}),
        ("GroupNormalization", 21, channels, {"num_groups": groups}),
        ("GroupNormalization", 18, groups, {"num_groups": groups}),
    ][seed % 3]
    constants = {"scale": draw.normal(count), "bias": draw.normal(count)}
    feeds = {"x": draw.normal(draw.randint(1, 2), channels, *plane)}
    draw.check(gpu, node(name, "x scale bias", **attributes), feeds, constants, opset=opset)


def standardised(x, axes):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def test_large_mean_does_not_cancel_the_variance(gpu):
    feeds = {"x": Draw(0).normal(1, 2, 9000, mean=300)}
    constants = {"scale": np.ones(2, np.float32), "bias": np.zeros(2, np.float32)}
    model = make_model(node("InstanceNormalization", "x scale bias"), feeds, constants)
    # A float32 mean near 300 is good to a few times 3e-5.
    assert_close(gpu.run(model, feeds)["y"], np.float32(standardised(feeds["x"], 2)), atol=2e-4)


@pytest.mark.parametrize("channels_last", [0, 1])
def test_skip_group_norm(gpu, channels_last):
    """onnxruntime has no CPU kernel for it."""
    draw = Draw(0)
    x, skip, (gamma, beta, bias) = draw.normal(2, 3, 5, 6), draw.normal(2, 6), draw.normal(3, 6)
    total = x + skip[:, None, None] + bias
    y = standardised(total.reshape(2, 15, 2, 3), (1, 3)).reshape(x.shape) * gamma + beta
    x, y, total = (np.moveaxis(v, 3, 3 if channels_last else 1) for v in (x, y, total))
    attributes = {"groups": 2, "activation": 1, "channels_last": channels_last}
    norm = node("SkipGroupNorm", "x gamma beta skip bias", "y s", domain=MICROSOFT, **attributes)
    feeds = {"x": x, "gamma": gamma, "beta": beta, "skip": skip, "bias": bias}
    expected = {"y": np.float32(y / (1 + np.exp(-y))), "s": total}
    assert_close(gpu.run(make_model(norm, feeds), feeds), expected)


@seeds(6)
def test_other_norms(gpu, seed):
    draw = Draw(seed)
    operator = [
        node("LRN", "x", size=draw.choice([1, 3, 7]), alpha=0.3, beta=0.6, bias=1.5),
        node("LpNormalization", "x", axis=draw.randrange(-4, 4), p=draw.randint(1, 2)),
        node("MeanVarianceNormalization", "x", axes=draw.choice([[0, 2, 3], [2, 3], [1, 3]])),
    ][seed % 3]
    draw.check(gpu, operator, {"x": draw.normal(*draw.sizes(4, 2, 6))})


def test_lp_norm_of_huge_tiny_and_zero_rows(gpu):
    feeds = {"x": np.float32([[3e30, -4e30], [3e-30, 4e-30], [0, 0]])}
    y = gpu.run(make_model(node("LpNormalization", "x"), feeds), feeds)["y"]
    assert_close(y, np.float32([[0.6, -0.8], [0.6, 0.8], [0, 0]]))


def test_scale_of_the_wrong_length(gpu):
    feeds = {"x": Draw(0).normal(1, 3, 4), "s": np.ones(2, np.float32)}
    with pytest.raises(onnxide.Error, match=r"scale has shape \[2\], not \[3\]"):
        gpu.run(make_model(node("InstanceNormalization", "x s s"), feeds, free=True), feeds)
