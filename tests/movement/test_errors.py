"""Bad indices and sizes raise an error that names the node and the cause."""

import numpy as np
import pytest

import onnxide
from tests.movement.helpers import i64
from tests.rig.models import assert_close, make_model, node, random_array

X = random_array((3, 4))
ROW = random_array((1, 4))
HUGE = 1 << 40


@pytest.mark.parametrize("fed", [True, False], ids=["fed", "constant"])
@pytest.mark.parametrize("index", [3, -4, 2**32 + 1])
@pytest.mark.parametrize(
    ("name", "shape", "updates", "attributes"),
    [
        ("Gather", (2,), None, {}),
        ("GatherElements", (1, 4), None, {}),
        ("GatherND", (1, 1), None, {}),
        ("ScatterElements", (1, 4), ROW, {}),
        ("ScatterND", (1, 1), ROW, {"reduction": "add"}),
    ],
)
def test_an_index_out_of_range(gpu, name, shape, updates, attributes, index, fed):
    indices = {"i": np.full(shape, index)}
    rest = {} if updates is None else {"u": updates}
    feeds = {"x": X} | rest | (indices if fed else {})
    made = node(name, ["x", "i", *rest], name="culprit", **attributes)
    with pytest.raises(onnxide.Error, match=r"culprit.*out of range"):
        gpu.run(make_model(made, feeds, {} if fed else indices), feeds)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("Tile", [i64(2)], {}, "expected 2 repeats"),
        ("Tile", [i64(2, -1)], {}, "negative"),
        ("Pad", [i64(-2, 0, -2, 0)], {}, "negative size"),
        ("Pad", [i64(-3, 0, 1, 0)], {"mode": "edge"}, "no elements"),
        ("Pad", [i64(0, 0, 0, 0)], {"mode": "mirror"}, "mirror"),
        ("Split", [i64(2)], {}, "do not add up"),
        ("Expand", [i64(2, 4)], {}, "broadcast"),
        ("TopK", [i64(5)], {"outputs": "y places"}, "k is 5"),
        ("ReverseSequence", [i64(1, 2, 4, 0)], {}, "out of range"),
        ("TensorScatter", [X[:, :2], i64(0, 3, 1)], {"axis": 1}, "does not fit"),
        ("ScatterND", [i64(0)[None], X], {}, "must have the shape"),
        ("GatherND", [i64(0, 0, 0)], {}, "too few axes"),
    ],
)
def test_invalid_parameters(gpu, name, inputs, attributes, message):
    constants = {f"p{i}": value for i, value in enumerate(inputs)}
    model = make_model(node(name, ["x", *constants], **attributes), {"x": X}, constants, opset=24)
    with pytest.raises(onnxide.Error, match=message):
        gpu.run(model, {"x": X})


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("ConstantOfShape", [i64(HUGE, HUGE)]),
        ("Expand", [ROW, i64(HUGE, 4)]),
        ("Tile", [X, i64(1 << 15, 1 << 15)]),
        ("Pad", [X, i64(0, HUGE, 0, 0)]),
        ("Range", [np.array(0), np.array(HUGE), np.array(1)]),
        ("Range", [np.float32(0), np.float32(1e30), np.float32(1)]),
        ("OneHot", [i64(0), i64(HUGE), i64(0, 1)]),
    ],
)
def test_a_tiny_file_that_asks_for_a_huge_constant(gpu, name, inputs):
    constants = {f"p{i}": value for i, value in enumerate(inputs)}
    nodes = [node(name, list(constants), "huge"), node("ReduceMax", "huge", keepdims=0)]
    with pytest.raises(onnxide.LimitError, match="limit"):
        gpu.run(make_model(nodes, {}, constants), {})


def test_float64_sums_fall_back_even_after_the_axis_is_read(gpu):
    feeds = {"x": random_array((3, 4), np.float64), "axis": np.array(1)}
    model = make_model(node("CumSum", "x axis"), feeds)
    assert_close(gpu.run(model, feeds, cpu_fallback=True)["y"], feeds["x"].cumsum(1))
