import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, random_array
from tests.spatial.draws import Draw, check_runs, int64, seeds


def draw_window(draw):
    """An input's shape, and attributes under which every window holds part of it."""
    rank = draw.randint(1, 3)
    kernel = draw.sizes(rank, 1, 4)
    attributes = {"kernel_shape": kernel, "strides": draw.sizes(rank, 1, 3)}
    dilations = [1] * rank
    if draw.random() < 0.3:
        attributes["auto_pad"] = draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        # With a stride past the kernel, onnxruntime pads by a negative amount.
        attributes["strides"] = list(map(min, attributes["strides"], kernel))
    else:
        dilations = draw.sizes(rank, 1, 2)
        pads = [draw.randrange(size) for size in kernel * 2]
        attributes |= {"pads": pads, "dilations": dilations, "ceil_mode": draw.flag()}
    plane = [(size - 1) * gap + draw.randint(1, 6) for size, gap in zip(kernel, dilations)]
    return [draw.choice([0, 1, 1, 2, 2, 3]), draw.randint(1, 5), *plane], attributes


@seeds(10)
def test_max_pool(gpu, seed):
    draw = Draw(seed)
    shape, attributes = draw_window(draw)
    x = random_array(shape, draw.choice([np.float32, np.float16, np.int8, np.uint8]), seed)
    pool = node("MaxPool", "x", "y indices", storage_order=draw.flag(), **attributes)
    draw.check(gpu, pool, {"x": x})


@seeds(10)
def test_average_pool(gpu, seed):
    draw = Draw(seed)
    shape, attributes = draw_window(draw)
    pool = node("AveragePool", "x", count_include_pad=draw.flag(), **attributes)
    draw.check(gpu, pool, {"x": draw.normal(*shape, mean=-3)})


@seeds(4)
def test_lp_pool(gpu, seed):
    draw = Draw(seed)
    shape, attributes = draw_window(draw)
    draw.check(gpu, node("LpPool", "x", p=1 + seed % 3, **attributes), {"x": draw.normal(*shape)})


@seeds(6)
def test_global_pools(gpu, seed):
    draw = Draw(seed)
    name = ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"][seed % 3]
    x = draw.normal(draw.randint(0, 2), 5, *draw.sizes(draw.randint(1, 3), 1, 9), mean=-3)
    draw.check(gpu, node(name, "x"), {"x": x}, opset=21)


def test_four_spatial_axes(gpu):
    feeds = {"x": random_array((1, 2, 4, 2, 6, 4))}
    model = make_model(node("MaxPool", "x", kernel_shape=[2] * 4, strides=[2] * 4), feeds)
    expected = feeds["x"].reshape(1, 2, 2, 2, 1, 2, 3, 2, 2, 2).max((3, 5, 7, 9))
    assert_close(gpu.run(model, feeds)["y"], expected)


def test_new_sizes_need_no_trace(gpu):
    all_feeds = [{"x": random_array((2, 3, *plane))} for plane in [(8, 10), (5, 3), (13, 7)]]
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    nodes = [
        node("MaxPool", "x", "y", auto_pad="SAME_LOWER", **window),
        node("AveragePool", "x", "z", ceil_mode=1, count_include_pad=1, pads=[1] * 4, **window),
    ]
    traces, _ = check_runs(gpu, make_model(nodes, all_feeds[0], free=True), all_feeds)
    assert traces[1:] == [0, 0]


@pytest.mark.parametrize("shape_input", ["", "shape"])
def test_unpool_undoes_pool(gpu, shape_input):
    window = {"kernel_shape": [3, 2], "strides": [2, 2]}
    nodes = [
        node("MaxPool", "x", "pooled indices", **window),
        node("MaxUnpool", f"pooled indices {shape_input}", **window),
    ]
    check(gpu, nodes, {"x": random_array((2, 3, 7, 6))}, {"shape": int64(2, 3, 7, 6)}, free=True)


@pytest.mark.parametrize("index", [-1, 4, 1 << 32])
def test_unpool_index_out_of_range(gpu, index):
    feeds = {"x": random_array((1, 1, 2)), "i": int64(0, index).reshape(1, 1, 2)}
    model = make_model(node("MaxUnpool", "x i", kernel_shape=[2], strides=[2]), feeds)
    with pytest.raises(onnxide.Error, match="outside the output"):
        gpu.run(model, feeds)


def test_long_windows_skip_their_padding(gpu):
    feeds = {"x": random_array((1, 2, 50))}
    long = node("AveragePool", "x", kernel_shape=[21], pads=[13, 9], dilations=[2], strides=[3])
    check(gpu, long, feeds)
    huge = node("MaxPool", "x", kernel_shape=[2**30], pads=[2**30 - 50, 0])
    assert_close(gpu.run(make_model(huge, feeds), feeds)["y"], feeds["x"].max(2, keepdims=True))


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_windows_far_apart_skip_the_start_under_same_padding(gpu, auto_pad):
    window = {"kernel_shape": [1, 2], "strides": [5, 7], "auto_pad": auto_pad}
    nodes = [
        node("AveragePool", "x", "mean", count_include_pad=1, **window),
        node("LpPool", "x", "norm", **window),
        node("MaxPool", "x", "largest places", **window),
        node("Conv", "x w", "sum", **window),
        node("Conv", "x each", "own", group=4, **window),
    ]
    constants = {"w": random_array((16, 4, 1, 2)), "each": random_array((4, 1, 1, 2))}
    all_feeds = [{"x": random_array((1, 4, n, n + 1))} for n in range(5, 13)]
    check_runs(gpu, make_model(nodes, all_feeds[0], constants, free=True), all_feeds)


@pytest.mark.parametrize(("auto_pad", "ceil_mode"), [("SAME_UPPER", 0), ("SAME_LOWER", 1)])
def test_same_padding_of_max_and_lp_pools_leaves_the_dilation_out(gpu, auto_pad, ceil_mode):
    window = {"kernel_shape": [3, 2], "strides": [1, 2], "dilations": [2, 3]}
    window |= {"auto_pad": auto_pad, "ceil_mode": ceil_mode}
    nodes = [node(name, "x", name, **window) for name in ("MaxPool", "LpPool")]
    all_feeds = [{"x": random_array((1, 2, n, n))} for n in range(4, 9)]
    check_runs(gpu, make_model(nodes, all_feeds[0], free=True), all_feeds)
