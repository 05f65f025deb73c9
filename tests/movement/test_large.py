"""Sizes at which scans and sorts take several passes, and values that need care."""

import numpy as np
import pytest

from tests.movement.helpers import expected, i64, observe
from tests.rig.models import assert_close, check, make_model, node, random_array, reference

SMALL_DEVICE = {"maxComputeInvocationsPerWorkgroup": 64, "maxStorageBuffersPerShaderStage": 8}


@pytest.mark.parametrize("axis", [0, 1])
def test_one_plan_scans_any_length(gpu, axis):
    shapes = [(length, 3)[:: 1 - 2 * axis] for length in (5, 0, 512, 513, 4096, 4097, 70_001)]
    runs = [{"x": random_array(shape, np.int64)} for shape in shapes]
    cumsum = node("CumSum", "x axis", exclusive=axis, reverse=axis)
    model = make_model(cumsum, runs[0], {"axis": np.array(axis)}, free=True)
    reports = gpu.call(observe, [(model, runs)])
    for report, feeds in zip(reports, runs):
        assert_close(report["outputs"], expected(model, feeds))
    assert not any(report["traces"] for report in reports[1:])


@pytest.mark.parametrize("axis", [0, 1])
def test_short_lines_of_floats_are_summed_in_order(gpu, axis):
    shapes = [(length, 3)[:: 1 - 2 * axis] for length in (178, 512, 513, 5000)]
    runs = [{"x": np.abs(random_array(shape))} for shape in shapes]
    model = make_model(node("CumSum", "x axis"), runs[0], {"axis": np.array(axis)}, free=True)
    for report, feeds in zip(gpu.call(observe, [(model, runs)]), runs, strict=True):
        x = feeds["x"]
        rtol = 0 if x.shape[axis] <= 512 else 1e-5
        np.testing.assert_allclose(report["outputs"]["y"], x.cumsum(axis), rtol=rtol)


@pytest.mark.parametrize(
    ("shape", "k", "dtype", "limits"),
    [
        ((1, 150_000), 50, "float32", None),
        ((2, 5003), 5003, "int8", None),
        ((3, 2500), 1100, "int64", SMALL_DEVICE),
        pytest.param((1001, 8), 2, "float16", None, marks=pytest.mark.slow),
    ],
)
def test_top_k(gpu, shape, k, dtype, limits):
    feeds = {"x": random_array(shape, dtype)}
    check(gpu, node("TopK", "x k", "y places"), feeds, {"k": i64(k)}, free=True, limits=limits)


@pytest.mark.slow
def test_top_k_orders_nan_first_and_both_zeros_by_place(gpu):
    feeds = {"x": np.float32([0.0, -np.inf, np.nan, -0.0, np.inf, 0.0, -1e-40, 1e-40])}
    model = make_model(node("TopK", "x k", "y places"), feeds, {"k": i64(8)})
    assert gpu.run(model, feeds)["places"].tolist() == [2, 4, 7, 0, 3, 5, 6, 1]


@pytest.mark.parametrize(
    ("dtype", "reduction", "function"),
    [
        pytest.param("uint8", "add", np.add, marks=pytest.mark.slow),
        pytest.param("int64", "add", np.add, marks=pytest.mark.slow),
        ("int16", "mul", np.multiply),
        ("float16", "max", np.maximum),
        ("float64", "min", np.minimum),
        ("bool", "add", np.logical_or),
    ],
)
def test_thousands_of_updates_meet_in_a_few_places(gpu, dtype, reduction, function):
    indices = np.random.default_rng(0).choice([0, 1, 5, -1], 10_001, p=[0.9, 0.05, 0.0495, 0.0005])
    feeds = {"x": random_array(7, dtype), "i": indices, "u": random_array(10_001, dtype, 1)}
    if reduction == "mul":
        feeds["u"] |= 1  # Even factors would soon make every product zero.
    wanted = feeds["x"].copy()
    function.at(wanted, indices, feeds["u"])
    model = make_model(node("ScatterElements", "x i u", reduction=reduction), feeds)
    assert_close(gpu.run(model, feeds)["y"], wanted)


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float32"])
def test_scatter_mean_is_exact_and_rounds_down(gpu, dtype):
    x, rows, updates = random_array((4, 3), dtype), [2, 0, 2, 2], random_array((4, 3), dtype, 1)
    feeds = {"x": x, "i": np.int32(rows)[:, None], "u": updates}
    totals, counts = x.astype(object), np.array([[2], [1], [4], [1]], object)
    np.add.at(totals, rows, updates.astype(object))
    wanted = totals / counts if dtype == "float32" else totals // counts
    model = make_model(node("ScatterND", "x i u", reduction="mean"), feeds, opset=29)
    assert_close(gpu.run(model, feeds)["y"], wanted.astype(dtype))


def test_scatter_into_more_rows_than_one_binding_holds(gpu):
    indices = np.random.default_rng(0).permutation(40_000)[:999]
    feeds = {"x": random_array(40_000, "uint8"), "i": indices, "u": random_array(999, "uint8", 1)}
    check(
        gpu, node("ScatterElements", "x i u"), feeds, limits={"maxStorageBufferBindingSize": 65536}
    )


def test_one_mask_is_counted_once_and_one_plan_takes_any_count(gpu):
    nodes = [node("NonZero", "x", "y"), node("NonZero", "x", "z"), node("Add", "y z", "sum")]
    masks = [random_array((3, 5), "bool"), np.zeros((2, 2), bool), np.zeros((0, 4), bool)]
    runs = [{"x": mask} for mask in (*masks, random_array((301, 77), "bool"))]
    reports = gpu.call(observe, [(make_model(nodes, runs[0], free=True), runs)])
    for report, feeds in zip(reports, runs):
        assert_close(report["outputs"]["sum"], 2 * np.argwhere(feeds["x"]).T)
    assert reports[0]["readbacks"] == 2
    assert not any(report["traces"] for report in reports[1:])


@pytest.mark.parametrize("value", [0, 3])
def test_nonzero_of_a_scalar(gpu, value):
    feeds = {"x": np.array(value, np.float32)}
    check(gpu, node("NonZero", "x"), feeds)
    check(gpu, node("NonZero", "x"), {}, feeds)


@pytest.mark.parametrize("in_order", [0, 1])
def test_unique_among_thousands(gpu, in_order):
    feeds = {"x": np.random.default_rng(0).integers(-900, 900, 5001) * (2**31 + 1)}
    check(gpu, node("Unique", "x", "y firsts inverse counts", sorted=in_order), feeds, free=True)


def test_suppression_among_thousands_of_boxes(gpu):
    random = np.random.default_rng(0)
    boxes = random.random((1, 2100, 4), np.float32) * np.float32([1, 1, 0.3, 0.3])
    feeds = {"boxes": boxes, "scores": random.random((1, 2, 2100), np.float32)}
    constants = {"most": i64(300), "overlap": np.float32([0.3])}
    suppress = node("NonMaxSuppression", "boxes scores most overlap", center_point_box=1)
    check(gpu, suppress, feeds, constants)


@pytest.mark.parametrize(
    ("dtype", "ranges"),
    [
        ("float32", [(1, 9, 2), (0, 0.3, 0.1), (0, 1, 0.1), (5, -3.5, -0.25), (3e30, 9e30, 1e30)]),
        ("int64", [(2**62, 2**62 + 7, 3), (2**63 - 1, -(2**63), -(2**62)), (2**60, 0, 1)]),
    ],
)
def test_fed_ranges_are_exact_and_share_a_plan(gpu, dtype, ranges):
    runs = [dict(zip("abc", (np.array(v, dtype) for v in values))) for values in ranges]
    model = make_model(node("Range", "a b c"), runs[0])
    reports = gpu.call(observe, [(model, runs)])
    for report, values, feeds in zip(reports, ranges, runs):
        wanted = i64(*range(*values)) if dtype == "int64" else expected(model, feeds)["y"]
        assert_close(report["outputs"]["y"], wanted)
    assert not reports[-1]["traces"]


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_space_to_depth_in_both_orders(gpu, mode):
    feeds = {"x": random_array((2, 3, 6, 9))}
    model = make_model(node("SpaceToDepth", "x", blocksize=3, mode=mode), feeds, opset=28)
    assert_close(gpu.run(model, feeds), reference(model, feeds))


def test_operators_follow_a_channels_last_input(gpu):
    nodes = [
        node("Transpose", "x", "t", perm=[0, 3, 1, 2]),
        node("Pad", "t pads", "padded", mode="reflect"),
        node("Tile", "padded repeats", "tiled"),
        node("Gather", "tiled i", "picked", axis=2),
        node("Concat", "picked picked", axis=1),
    ]
    constants = {"pads": i64(0, 0, 1, 2, 0, 0, 2, 1), "repeats": i64(1, 2, 1, 2)}
    check(gpu, nodes, {"x": random_array((2, 4, 5, 3)), "i": i64(3, -1, 0)}, constants)


def test_a_guard_that_fails_after_a_readback_keeps_earlier_results(gpu):
    """A count of one changes the rank that Squeeze gives, so only the last segment is traced."""
    nodes = [
        node("CumSum", "x axis", "sums"),
        node("Less", "sums x", "mask"),
        node("Compress", "sums mask", "kept"),
        node("Squeeze", "kept"),
    ]
    runs = [{"x": np.int32(values)} for values in ([-1, -2, 9, 4], [-5, 7, 1], [-3, 1, 1, 8])]
    model = make_model(nodes, runs[0], {"axis": np.array(0)}, free=True)
    reports = gpu.call(observe, [(model, runs)])
    for report, feeds in zip(reports, runs):
        assert_close(report["outputs"], expected(model, feeds))
    assert [report["traces"] for report in reports] == [2, 1, 0]
