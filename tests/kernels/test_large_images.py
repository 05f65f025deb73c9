"""The kernels that only large images reach by themselves, under a tuning that takes them sooner."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, make_model, node, oracle, random_array

BY_TILES = {"winograd_channels": 1, "winograd_tiles": 1, "winograd_work": 0}


async def tuned(model, all_feeds, tuning):
    """Each run's outputs and kernels, and what the rewrite rules said."""
    async with await onnxide.load(model, cpu_fallback=False, _debug={"tuning": tuning}) as session:
        found = []
        for feeds in all_feeds:
            outputs = await session.run(feeds)
            found.append(
                (outputs, [each.kernel for each in (await session.profile(feeds)).dispatches])
            )
        return found, [note for row in session.placement() for note in row.rewrites]


def check_tuned(gpu, model, all_feeds, tuning, like=None, **tolerance):
    found, notes = gpu.call(tuned, model, all_feeds, tuning)
    for feeds, (outputs, _) in zip(all_feeds, found):
        assert_close(outputs, oracle(like or model, feeds), **tolerance)
    return [kernels for _, kernels in found], notes


def images(channels, *sizes, dtype=np.float32):
    return [{"x": random_array((n, channels, *plane), dtype)} for n, *plane in sizes]


def free(channels):
    return {"x": ["batch", channels, "height", "width"]}


@pytest.mark.parametrize("pads", [[1, 1, 1, 1], [0, 2, 1, 0]])
def test_convolution_by_tiles(gpu, pads):
    feeds = images(12, (2, 9, 14), (1, 3, 1 + 2 * (pads[0] == 0)))
    constants = {"w": random_array((20, 12, 3, 3)) / 10, "b": random_array((20,))}
    nodes = [node("Conv", "x w b", "c", pads=pads), node("Relu", "c")]
    model = make_model(nodes, feeds[0], constants, free=free(12))
    kernels, notes = check_tuned(gpu, model, feeds, BY_TILES, atol=2e-5)
    assert kernels[0][-1] == "winograd_output" and notes == ["convolve_by_tiles applied"]


def test_a_large_image_goes_in_bands(gpu):
    """The last band is short, and for the second image some are empty."""
    feeds = images(8, (1, 17, 18), (1, 3, 7), (2, 20, 21))
    nodes = [node("Conv", "x w", "c", pads=[1] * 4), node("Relu", "c")]
    model = make_model(nodes, feeds[0], {"w": random_array((8, 8, 3, 3)) / 10}, free=free(8))
    tuning = BY_TILES | {"winograd_bytes": 144 * 8 * 9}
    kernels, _ = check_tuned(gpu, model, feeds, tuning, atol=2e-5)
    assert [each.count("winograd_output") for each in kernels] == [3, 2, 3]


def test_an_infinity_reaches_only_its_own_windows(gpu):
    (feeds,) = images(4, (1, 12, 12))
    feeds["x"][0, 1, 5, 5], feeds["x"][0, 2, 0, 11] = np.inf, np.nan
    model = make_model(node("Conv", "x w", pads=[1] * 4), feeds, {"w": random_array((8, 4, 3, 3))})
    assert np.isfinite(oracle(model, feeds)["y"]).sum() == 8 * (144 - 9 - 4)
    check_tuned(gpu, model, [feeds], BY_TILES, atol=1e-4)


def test_a_rule_says_why_it_declined(gpu):
    feeds = images(4, (1, 8, 8))
    model = make_model(
        node("Conv", "x w", strides=[2, 2]), feeds[0], {"w": random_array((8, 4, 3, 3))}
    )
    _, notes = check_tuned(gpu, model, feeds, BY_TILES, atol=1e-5)
    assert notes == ["convolve_by_tiles declined: its window is strided or dilated"]


def group_norm(spelling, channels, groups, feeds):
    """Between two convolutions, of which the first gives a large mean."""
    constants = {"g": random_array((channels,)), "b": random_array((channels,), seed=1)}
    nodes = [node("GroupNormalization", "c g b", "normed", num_groups=groups)]
    if spelling == "instance norm":
        nodes = [
            node("Reshape", "c grouped", "r"),
            node("InstanceNormalization", "r ones zeros", "n"),
            node("Shape", "c", "whole"),
            node("Reshape", "n whole", "back"),
            node("Mul", "back g", "scaled"),
            node("Add", "scaled b", "normed"),
        ]
        constants = {name: value.reshape(-1, 1, 1) for name, value in constants.items()}
        constants |= {"ones": np.ones(groups, np.float32), "zeros": np.zeros(groups, np.float32)}
        constants["grouped"] = np.array([0, groups, -1])
    constants |= {"w": random_array((channels, 16, 1, 1)), "w2": random_array((8, channels, 1, 1))}
    constants["mean"] = np.full(channels, 100, np.float32)
    nodes = [node("Conv", "x w mean", "c"), *nodes, node("Conv", "normed w2")]
    return make_model(nodes, feeds, constants, free=free(16), opset=21)


@pytest.mark.parametrize("spelling", ["operator", "instance norm"])
@pytest.mark.parametrize(("channels", "groups"), [(32, 4), (12, 4), (9, 9)])
def test_group_norm_between_convolutions(gpu, spelling, channels, groups):
    """The image stays channels-last, so only a large one takes more than one dispatch.

    onnxruntime's own GroupNormalization loses digits to the mean, so its other spelling judges.
    """
    feeds = images(16, (2, 4, 5), (2, 37, 29))
    model, like = (group_norm(x, channels, groups, feeds[0]) for x in (spelling, "instance norm"))
    kernels, _ = check_tuned(gpu, model, feeds, {"small_plane": 256}, like, atol=1e-3)
    expected = [["plane"], ["plane_slices", "plane_merge", "plane_scale"]]
    assert [each[1:-1] for each in kernels] == expected


@pytest.mark.parametrize("plane", [(129, 131), (128, 160)])
def test_large_planes_that_lie_together(gpu, plane):
    feeds = [{"x": random_array((2, 3, *plane)) + np.float32(50)}]
    constants = {"g": random_array((3,)), "b": random_array((3,), seed=1)}
    model = make_model(node("InstanceNormalization", "x g b"), feeds[0], constants)
    kernels, _ = check_tuned(gpu, model, feeds, {}, atol=2e-4)
    assert kernels == [["plane_slices", "plane_merge", "plane_scale"]]


@pytest.mark.parametrize("tuning", [{}, BY_TILES], ids=["direct", "by tiles"])
def test_a_convolution_reads_through_a_dense_concat(gpu, tuning):
    feeds = images(8, (1, 6, 7))
    shapes = {"w0": (8, 8), "w1": (12, 8), "w2": (8, 20)}
    constants = {name: random_array((*shape, 3, 3)) / 8 for name, shape in shapes.items()}
    nodes = [
        node("Conv", "x w0", "a", pads=[1] * 4),
        node("Conv", "a w1", "b", pads=[1] * 4),
        node("Concat", "a b", "both", axis=1),
        node("Conv", "both w2", pads=[1] * 4),
    ]
    (kernels,), _ = check_tuned(
        gpu, make_model(nodes, feeds[0], constants), feeds, tuning, atol=5e-5
    )
    assert "concat" not in kernels


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_expressions_stored_four_at_a_time(gpu, dtype):
    feeds = [{"x": random_array((6, 10), dtype), "row": random_array((6,), dtype)}]
    nodes = [node("Transpose", "x", "t"), node("Add", "t row"), node("Neg", "x", "z")]
    check_tuned(gpu, make_model(nodes, feeds[0], outputs=["y", "z"]), feeds, {"wide_stores": 1})


@pytest.mark.parametrize(
    "step",
    [
        node("MaxPool", "c", "p", kernel_shape=[3, 2], pads=[1, 0, 1, 1]),
        node("AveragePool", "c", "p", kernel_shape=[2, 3], pads=[1] * 4, count_include_pad=1),
        node("AveragePool", "c", "p", kernel_shape=[10, 11], strides=[10, 11]),
        node("Resize", ["c", "", "scales"], "p"),
        node("Resize", ["c", "", "scales"], "p", mode="linear"),
        node("Resize", ["c", "", "scales"], "p", mode="cubic", antialias=1),
    ],
    ids=["max", "average", "adaptive", "nearest", "linear", "cubic"],
)
def test_four_channels_at_a_time_between_convolutions(gpu, step):
    feeds = images(3, (2, 20, 22))
    constants = {"w": random_array((8, 3, 1, 1)), "v": random_array((8, 8, 1, 1), seed=1)}
    constants["scales"] = np.float32([1, 1, 1.5, 0.5])
    nodes = [node("Conv", "x w", "c"), step, node("Conv", "p v")]
    check_tuned(gpu, make_model(nodes, feeds[0], constants), feeds, {"wide_stores": 1}, atol=1e-4)


def test_few_maps_over_a_large_plane_need_no_tile(gpu):
    feeds = images(8, (1, 9, 14))
    model = make_model(node("Conv", "x w"), feeds[0], {"w": random_array((12, 8, 3, 3))})
    (kernels,), _ = check_tuned(gpu, model, feeds, {"busy_threads": 1}, atol=1e-4)
    assert kernels == ["convolution_direct"]
