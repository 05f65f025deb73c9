"""A depthwise convolution and the pointwise ones after it share a dispatch, where that is sound."""

from itertools import pairwise

import numpy as np
import pytest

import onnxide
from tests.kernels.test_norm_patterns import dispatches_of
from tests.rig.models import assert_close, make_model, node, oracle, random_array


def block(widths, kernel=(3, 3), dtype=np.float32, **window):
    """x -> d0 -> h0 -> p1 -> h1 ... Each p is a pointwise convolution, and each h a clipped one."""
    weights = {"w0": random_array((widths[0], 1, *kernel)) / 3, "low": -1, "high": 2}
    nodes = [node("Conv", "x w0", "d0", group=widths[0], **window)]
    nodes.append(node("Clip", "d0 low high", "h0"))
    for i, (depth, maps) in enumerate(pairwise(widths), 1):
        weights[f"w{i}"] = random_array((maps, depth, *[1] * len(kernel)), seed=i) / depth**0.5
        weights[f"b{i}"] = random_array((maps,), seed=9 + i)
        nodes.append(node("Conv", f"h{i - 1} w{i} b{i}", f"p{i}"))
        nodes.append(node("Clip", f"p{i} low high", f"h{i}"))
    return nodes, {name: np.asarray(weight, dtype) for name, weight in weights.items()}


async def runs(model, all_feeds, limits):
    device = await onnxide.request_device(limits=limits)
    options = {"device": device, "cpu_fallback": False, "plan_cache": False}
    async with await onnxide.load(model, **options) as session:
        found = []
        for feeds in all_feeds:
            outputs = await session.run(feeds)
            found.append((outputs, [code for code in session.shaders() if "depthwise(" in code]))
        return found, session._traces


def chained_products(gpu, nodes, weights, shape, outputs=None, limits=None, **tolerances):
    """Checks the result, and gives how many products shared the depthwise dispatch."""
    feeds = {"x": random_array(shape, weights["w0"].dtype)}
    model = make_model(nodes, feeds, weights, outputs=outputs)
    ((actual, chains),), _ = gpu.call(runs, model, [feeds], limits)
    assert_close(actual, oracle(model, feeds), **{"atol": 1e-4, **tolerances})
    return sum(code.count("fn finish") for code in chains)


SHAPES = {
    "narrow": ((16, 12, 24), (2, 9, 7), {"pads": [1] * 4, "strides": [2, 1]}),
    "more items than threads": ((12, 20, 2100), (1, 3, 3), {"pads": [1] * 4}),
    "teams in both products": ((200, 44, 120), (1, 5, 3), {"pads": [2] * 4, "dilations": [2, 2]}),
    "columns in parts": ((260, 520), (1, 3, 2), {"pads": [1] * 4}),
    "one axis": ((24, 12), (3, 21), {"kernel": (5,), "auto_pad": "SAME_LOWER"}),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(gpu, kernels, name):
    widths, (batch, *extents), window = SHAPES[name]
    count = chained_products(gpu, *block(widths, **window), (batch, widths[0], *extents))
    assert count == (len(widths) - 1 if kernels == "gpu" else 0)


def test_float16(gpu, kernels):
    nodes, weights = block((16, 12, 24), dtype=np.float16)
    count = chained_products(gpu, nodes, weights, (1, 16, 6, 5), atol=1e-2)
    assert count == (2 if kernels == "gpu" else 0)


def test_results_midway_reach_their_other_readers(gpu, kernels):
    nodes, weights = block((16, 12, 24))
    nodes += [node("ReduceSum", "h0", "sum"), node("Softmax", "h1", "soft")]
    count = chained_products(gpu, nodes, weights, (1, 16, 6, 5))
    assert (count > 0) == (kernels == "gpu")


def test_a_product_whose_epilogue_reads_the_chain_stays_apart(gpu):
    nodes, weights = block((16, 16))
    nodes += [node("Transpose", "h0", "turned", perm=[0, 1, 3, 2]), node("Add", "h1 turned")]
    assert chained_products(gpu, nodes, weights, (1, 16, 7, 7)) == 0


def test_low_limits_shorten_the_chain(gpu, kernels):
    limits = {
        "maxStorageBuffersPerShaderStage": 5,
        "maxComputeWorkgroupStorageSize": 4096,
        "maxComputeInvocationsPerWorkgroup": 64,
    }
    nodes, weights = block((100, 12, 24))
    count = chained_products(gpu, nodes, weights, (1, 100, 6, 5), limits=limits)
    assert count == (1 if kernels == "gpu" else 0)


@pytest.mark.parametrize("lengths", [(8, 2100, 0), (2100, 8)])
def test_one_plan_serves_sizes_on_both_sides_of_the_limit(gpu, kernels, lengths):
    nodes, weights = block((256, 256), kernel=(3,), pads=[1, 1])
    all_feeds = [{"x": random_array((min(length, 1), 256, length or 8))} for length in lengths]
    model = make_model(nodes, all_feeds[0], weights, free={"x": ["batch", 256, "length"]})
    found, traces = gpu.call(runs, model, all_feeds, None)
    for length, feeds, (outputs, chains) in zip(lengths, all_feeds, found, strict=True):
        assert_close(outputs, oracle(model, feeds), atol=1e-4)
        assert bool(chains) == (kernels == "gpu" and length == 8)
    assert traces == 1


def test_a_squeezed_gate_and_the_projection_that_it_feeds(gpu, kernels):
    """The two small products share a dispatch, and the gating fuses into the last."""
    sizes = {"wd": (48, 1, 3, 3), "w1": (12, 48, 1, 1), "w2": (48, 12, 1, 1), "w3": (20, 48, 1, 1)}
    weights = {name: random_array(shape, seed=len(name)) / 4 for name, shape in sizes.items()}
    nodes = [
        node("Conv", "x wd", "d", group=48),
        node("Tanh", "d", "h"),
        node("GlobalAveragePool", "h", "mean"),
        node("Conv", "mean w1", "narrow"),
        node("Relu", "narrow", "active"),
        node("Conv", "active w2", "wide"),
        node("Sigmoid", "wide", "gate"),
        node("Mul", "h gate", "gated"),
        node("Conv", "gated w3"),
    ]
    feeds = {"x": random_array((2, 48, 7, 6))}
    model = make_model(nodes, feeds, weights)
    ((outputs, count, _),), _ = gpu.call(dispatches_of, model, [feeds])
    assert_close(outputs, oracle(model, feeds), atol=1e-4)
    assert count == (5 if kernels == "gpu" else 6)  # The first puts the input channels last.


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
def test_a_product_that_took_a_norm_over_starts_no_chain(gpu):
    weights = {"scale": random_array((40,)), "w1": random_array((40, 24))}
    weights["w2"] = random_array((24, 12))
    nodes = [node("RMSNormalization", "x scale", "n"), node("MatMul", "n w1", "h")]
    nodes.append(node("MatMul", "h w2"))
    all_feeds = [{"x": random_array((rows, 40))} for rows in (1, 6)]
    model = make_model(nodes, all_feeds[0], weights, free={"x": ["rows", 40]})
    found, _ = gpu.call(dispatches_of, model, all_feeds)
    for feeds, (outputs, _, _) in zip(all_feeds, found, strict=True):
        assert_close(outputs, oracle(model, feeds), atol=1e-3)
