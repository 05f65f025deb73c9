import math

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, reference
from tests.spatial.draws import Draw, check_runs, int64, seeds


@seeds(14)
def test_conv_transpose(gpu, seed):
    draw = Draw(seed)
    rank, group, depth = draw.randint(1, 3), draw.choice([1, 1, 2, 3]), draw.choice([1, 3, 7, 8])
    kernel, strides, plane = draw.sizes(rank, 1, 4), draw.sizes(rank, 1, 3), draw.sizes(rank, 1, 5)
    dilations, maps = draw.sizes(rank, 1, 2), draw.randint(1, 4)
    attributes = {"group": group, "strides": strides, "dilations": dilations}
    attributes["output_padding"] = [draw.randrange(stride) for stride in strides]
    if seed % 4 == 1:
        attributes["auto_pad"] = draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    elif seed % 4 == 2:
        uncut = [
            (n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(plane, strides, kernel, dilations)
        ]
        attributes["output_shape"] = [
            max(n - draw.randint(0, s - 1), 1) for n, s in zip(uncut, strides)
        ]
    else:
        attributes["pads"] = [draw.randint(0, (size - 1) // 2) for size in kernel * 2]
    feeds = {"x": draw.normal(draw.randint(1, 2), group * depth, *plane)}
    weights = {"w": draw.normal(group * depth, maps, *kernel), "b": draw.normal(group * maps)}
    feeds, constants = (feeds, weights) if draw.flag() else (feeds | weights, None)
    draw.check(gpu, node("ConvTranspose", "x w b", **attributes), feeds, constants)


@pytest.mark.parametrize(("group", "maps", "dispatches"), [(1, 16, 2), (32, 1, 1)])
def test_vocoder_upsampling_at_any_length(gpu, group, maps, dispatches):
    draw = Draw(0)
    all_feeds = [{"x": draw.normal(1, 32, length)} for length in (9, 40, 1)]
    constants = {"w": draw.normal(32, maps, 16, scale=0.2), "b": draw.normal(group * maps)}
    nodes = [
        node("ConvTranspose", "x w b", "wide", strides=[8], pads=[4, 4], group=group),
        node("LeakyRelu", "wide"),
    ]
    model = make_model(nodes, all_feeds[0], constants, free={"x": [1, 32, "length"]})
    traces, counts = check_runs(gpu, model, all_feeds)
    assert (traces[1:], counts[1:]) == ([0, 0], [dispatches] * 2)


def draw_window(draw, rank):
    """An image's size, a kernel, their attributes, and the number of windows along each axis."""
    kernel, strides, dilations = (draw.sizes(rank, 1, most) for most in (3, 3, 2))
    pads = draw.sizes(2 * rank, 0, 2)
    reach = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilations)]
    plane = [least + draw.randint(0, 4) for least in reach]
    counts = [(plane[i] + sum(pads[i::rank]) - reach[i]) // strides[i] + 1 for i in range(rank)]
    return plane, kernel, {"strides": strides, "dilations": dilations, "pads": pads}, counts


@seeds(5)
def test_col2im(gpu, seed):
    draw = Draw(seed)
    plane, kernel, attributes, counts = draw_window(draw, 1 + seed % 3)
    x = draw.normal(2, 3 * math.prod(kernel), math.prod(counts))
    feeds = {"x": x, "image": int64(*plane), "block": int64(*kernel)}
    draw.check(gpu, node("Col2Im", "x image block", **attributes), feeds)


@seeds(4)
def test_deform_conv(gpu, seed):
    draw = Draw(seed)
    plane, kernel, attributes, counts = draw_window(draw, 2)
    group, offset_group = draw.randint(1, 3), draw.randint(1, 3)
    fields = offset_group * math.prod(kernel)
    feeds = {"x": draw.normal(2, 6, *plane), "offset": draw.normal(2, 2 * fields, *counts, scale=2)}
    feeds["mask"] = draw.normal(2, fields, *counts)
    constants = {"w": draw.normal(6, 6 // group, *kernel), "b": draw.normal(6)}
    inputs = "x w offset b mask" if seed % 2 else "x w offset"
    deform = node("DeformConv", inputs, group=group, offset_group=offset_group, **attributes)
    draw.check(gpu, deform, feeds, constants)


@pytest.mark.parametrize("rank", [1, 3])
def test_deform_conv_by_whole_pixels_is_conv(gpu, rank):
    """No oracle has these ranks. A shift by one along the first axis is a change of padding."""
    draw = Draw(rank)
    feeds = {"x": draw.normal(1, 2, *[4] * rank), "w": draw.normal(3, 2, *[2] * rank)}
    offset = np.zeros((1, 2**rank * rank, *[3] * rank), np.float32)
    offset[:, ::rank] = 1
    pads = [0] * rank + [1] + [0] * (rank - 1)
    expected = check(gpu, node("Conv", "x w", pads=pads), feeds)["y"][:, :, 1:]
    model = make_model(node("DeformConv", "x w offset"), feeds, {"offset": offset})
    assert_close(gpu.run(model, feeds)["y"], expected)


@pytest.mark.parametrize(("length", "taps"), [(7, 3), (1, 4), (0, 2), (3, 1)])
def test_causal_conv(gpu, length, taps):
    draw = Draw(0)
    feeds = {"x": draw.normal(2, 4, length), "w": draw.normal(4, 1, taps), "b": draw.normal(4)}
    feeds["past"] = draw.normal(2, 4, 2 * (taps - 1))
    causal = node("CausalConvWithState", "x w b past", "y present", dilation=2, activation="silu")
    model = make_model(causal, feeds, opset=29, free={"x": ["batch", 4, "length"]})
    assert_close(gpu.run(model, feeds), reference(model, feeds))


def test_channels_that_the_weights_do_not_expect(gpu):
    feeds = {"x": Draw(0).normal(1, 3, 4), "w": Draw(0).normal(2, 2, 2)}
    with pytest.raises(onnxide.Error, match="3 channels, but the weights expect 2"):
        gpu.run(make_model(node("ConvTranspose", "x w"), feeds, free=True), feeds)
