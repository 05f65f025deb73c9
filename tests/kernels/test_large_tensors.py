"""Reductions, softmax and transposes in the forms that only large tensors take by themselves."""

import numpy as np
import pytest

from tests.kernels.test_large_images import check_tuned
from tests.rig.models import make_model, node, random_array

EARLY = {"wide_stores": 1}


@pytest.mark.parametrize(
    ("shape", "axis", "dispatches"),
    [
        ((5, 36), 1, 1),
        ((36, 8), 0, 1),
        ((3, 17004), 1, 2),
        ((2, 4301, 12), 1, 2),
        ((1301, 6), 0, 2),
    ],
)
def test_reductions_read_four_at_a_time(gpu, shape, axis, dispatches):
    feeds, constants = {"x": random_array(shape)}, {"axes": np.array([axis])}
    nodes = [node("ReduceMax", "x axes", "peak"), node("ReduceMean", "x axes", "mean")]
    model = make_model(nodes, feeds, constants, outputs=["peak", "mean"])
    (kernels,), _ = check_tuned(gpu, model, [feeds], EARLY, atol=1e-6)
    assert kernels == ["reduce"] * 2 * dispatches


@pytest.mark.parametrize(
    ("operator", "length"), [("Softmax", 17004), ("LogSoftmax", 5003), ("Softmax", 700)]
)
def test_rows_as_long_as_a_vocabulary(gpu, operator, length):
    feeds = {"x": 5 * random_array((3, length))}
    check_tuned(gpu, make_model(node(operator, "x"), feeds), [feeds], {})


@pytest.mark.parametrize(
    ("shape", "order"),
    [((33, 70), (1, 0)), ((2, 17, 3, 45), (0, 3, 2, 1)), ((5, 9, 19), (2, 0, 1))],
)
def test_transposes_go_by_squares(gpu, kernels, shape, order):
    feeds = {"x": random_array(shape)}
    nodes = [node("Neg", "x", "negated"), node("Transpose", "negated", perm=order)]
    found, _ = check_tuned(gpu, make_model(nodes, feeds), [feeds], EARLY, rtol=0, atol=0)
    assert found == [["transpose" if kernels == "gpu" else "store"]]
