import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array, reference
from tests.spatial.draws import Draw, check_runs, int64, seeds

TRANSFORMATIONS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def draw_resize(draw, seed, rank, **attributes):
    """A node that resizes the last `rank` axes, and its constants."""
    transformation = TRANSFORMATIONS[seed % len(TRANSFORMATIONS)]
    attributes |= {
        "coordinate_transformation_mode": transformation,
        "axes": list(range(2, 2 + rank)),
    }
    inputs, constants = ["x", ""], {}
    if transformation == "tf_crop_and_resize":
        inputs[1], attributes["extrapolation_value"] = "roi", 7.0
        corners = [draw.uniform(low, low + 0.5) for low in [-0.2] * rank + [0.7] * rank]
        constants["roi"] = np.float32(corners)
    if draw.flag():
        inputs += ["scales"]
        constants["scales"] = np.float32(draw.choices([0.4, 0.5, 0.7, 1.3, 2, 2.5, 3], k=rank))
    else:
        inputs += ["", "sizes"]
        constants["sizes"] = int64(*draw.sizes(rank, 1, 17))
        attributes["keep_aspect_ratio_policy"] = draw.choice(["stretch", "stretch", "not_smaller"])
    return node("Resize", inputs, **attributes), constants


@seeds(12)
def test_nearest(gpu, seed):
    draw = Draw(seed)
    rank, dtype = draw.randint(1, 3), draw.choice([np.float32, np.uint8, np.int32])
    resize, constants = draw_resize(draw, seed, rank, nearest_mode=draw.choice(ROUNDINGS))
    x = random_array([2, 3, *draw.sizes(rank, 3, 12)], dtype, seed)
    if "roi" in constants:
        # onnxruntime's nearest crop extrapolates wrongly on some axes.
        model = make_model(resize, {"x": x}, constants)
        actual = gpu.run(model, {"x": x})
        if "sizes" in constants:  # Like it, onnxide does not crop an axis that keeps its extent.
            kept = np.equal(actual["y"].shape[2:], x.shape[2:])
            constants["roi"].reshape(2, -1)[:, kept] = [[0], [1]]
        expected = reference(make_model(resize, {"x": x}, constants), {"x": x})
        assert_close(actual, expected, rtol=0, atol=0)
    else:
        draw.check(gpu, resize, {"x": x}, constants, rtol=0, atol=0)


@seeds(12)
def test_linear_and_cubic(gpu, seed):
    draw = Draw(seed)
    mode, rank = draw.choice([("linear", 1), ("linear", 2), ("linear", 3), ("cubic", 2)])
    cubic = {"cubic_coeff_a": draw.choice([-0.5, -0.75]), "exclude_outside": draw.flag()}
    resize, constants = draw_resize(
        draw, seed, rank, mode=mode, **(cubic if mode == "cubic" else {})
    )
    draw.check(gpu, resize, {"x": draw.normal(2, 3, *draw.sizes(rank, 3, 12))}, constants)


@seeds(6)
def test_antialias_on_any_number_of_axes(gpu, seed):
    """onnxruntime has only some of these."""
    draw = Draw(seed)
    rank, mode = draw.randint(1, 3), draw.choice(["linear", "cubic"])
    attributes = {"mode": mode, "antialias": 1, "exclude_outside": draw.flag()}
    resize, constants = draw_resize(draw, seed, rank, **attributes)
    feeds = {"x": draw.normal(1, 2, *draw.choices([9, 13, 19], k=rank))}
    model = make_model(resize, feeds, constants)
    assert_close(gpu.run(model, feeds), reference(model, feeds))


@pytest.mark.parametrize(
    ("name", "opset", "mode", "scales"),
    [
        ("Upsample", 7, "nearest", [1, 1, 2, 1.5]),
        ("Upsample", 9, "linear", [1, 1, 1.7, 3]),
        ("Resize", 10, "nearest", [1, 1, 0.6, 2.5]),
        ("Resize", 10, "linear", [1, 1, 0.6, 0.7]),
    ],
)
def test_early_forms(gpu, name, opset, mode, scales):
    scales = list(map(float, scales))
    resize = (
        node(name, "x", mode=mode, scales=scales) if opset == 7 else node(name, "x s", mode=mode)
    )
    feeds = {"x": random_array((1, 2, 7, 10))}
    check(gpu, resize, feeds, {"s": np.float32(scales)}, opset=opset, free=True)


def test_nearest_on_exact_boundaries(gpu):
    attributes = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    feeds = {"x": random_array((90,), np.int64)}
    model = make_model(node("Resize", ["x", "", "s"], **attributes), feeds, {"s": np.float32([47])})
    assert_close(gpu.run(model, feeds)["y"], feeds["x"].repeat(47))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_linear_on_bytes(gpu, dtype):
    feeds = {"x": random_array((1, 2, 5, 7), dtype)}
    check(
        gpu, node("Resize", ["x", "", "s"], mode="linear"), feeds, {"s": np.float32([1, 1, 2, 2])}
    )


def test_free_sizes_scale_in_float32_without_a_trace(gpu):
    # 10 times the float32 nearest to 0.7 is 7 in float32, and under 7 in float64.
    all_feeds = [{"x": random_array((1, 2, *plane))} for plane in [(9, 4), (10, 20), (3, 5)]]
    nodes = [
        node("Resize", ["x", "", "scales"], "small", mode="linear"),
        node("Shape", "x", "shape"),
        node("Resize", ["small", "", "", "shape"], "y", mode="cubic"),
    ]
    constants = {"scales": np.float32([1, 1, 0.7, 0.7])}
    model = make_model(nodes, all_feeds[0], constants, outputs=["small", "y"], free=True)
    assert check_runs(gpu, model, all_feeds)[0][1:] == [0, 0]


@pytest.mark.parametrize(
    ("scales", "message"),
    [([1, -2], "not positive"), ([1, np.nan], "not positive"), ([2], "2 scales")],
)
def test_bad_scales(gpu, scales, message):
    feeds = {"x": random_array((3, 4)), "s": np.float32(scales)}
    with pytest.raises(onnxide.Error, match=message):
        gpu.run(make_model(node("Resize", ["x", "", "s"]), feeds), feeds)


@pytest.mark.parametrize("scale", [300, 0.3])
def test_a_signal_is_interpolated_with_the_oracles_rounding(gpu, scale):
    feeds = {"x": Draw(0).normal(2, 3, 40, scale=1e4)}
    resize = node("Resize", ["x", "", "scales"], mode="linear")
    model = make_model(resize, feeds, {"scales": np.float32([1, 1, scale])})
    actual, expected = gpu.run(model, feeds)["y"], oracle(model, feeds)["y"]
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    # Past the last sample, onnxruntime splits its weight once more.
    inside = slice(int(39.5 * scale))
    np.testing.assert_array_equal(actual[..., inside], expected[..., inside])
