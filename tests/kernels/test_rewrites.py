"""A rewrite must give what the nodes give, also at the edges of what it assumes."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.kernels.test_attention import arrays, kernels_of
from tests.kernels.test_large_images import check_tuned
from tests.operators.test_nbits import product
from tests.rig.models import assert_close, check, make_model, node, oracle

FIRST, LAST = node("MatMul", "q k", "s"), [node("Softmax", "t", "p"), node("MatMul", "p v")]
PLAIN = [FIRST, node("Identity", "s", "t"), *LAST]


def test_a_division_before_a_floor_stays_exact(gpu, kernels):
    """Each score is a multiple of 41, and its product with 1 / 41 can fall below the quotient."""
    feeds = arrays(q=(5, 4), k=(4, 9), v=(9, 4))
    feeds["q"], feeds["k"] = np.rint(feeds["q"]) * 41, np.rint(feeds["k"])
    nodes = [FIRST, node("Div", "s c", "d"), node("Floor", "d", "t"), *LAST]
    model = make_model(nodes, feeds, {"c": np.float32(41)})
    actual, shaders = gpu.call(kernels_of, model, feeds)
    assert_close(actual, oracle(model, feeds))
    assert shaders == 1


@pytest.mark.parametrize("queries", [1, 5])
def test_values_near_the_largest_float(gpu, kernels, queries):
    feeds = arrays(q=(queries, 4), k=(4, 9), v=(9, 4))
    feeds["q"] *= 0
    feeds["v"][:, 0], feeds["v"][-1, 1] = 3e38, np.inf
    check(gpu, PLAIN, feeds)


def test_probabilities_that_are_rounded_and_widened_again(gpu):
    nodes = [
        FIRST,
        node("Softmax", "s", "exact"),
        node("Cast", "exact", "half", to=TensorProto.BFLOAT16),
        node("Cast", "half", "p", to=TensorProto.FLOAT),
        node("MatMul", "p v"),
    ]
    check(gpu, nodes, arrays(q=(5, 16), k=(16, 9), v=(9, 16)))


def test_a_mean_that_is_rounded_is_not_a_norm(gpu):
    nodes = [
        node("Mul", "x x", "squares"),
        node("ReduceMean", "squares last", "exact"),
        node("Cast", "exact", "half", to=TensorProto.BFLOAT16),
        node("Cast", "half", "mean", to=TensorProto.FLOAT),
        node("Add", "mean epsilon", "padded"),
        node("Sqrt", "padded", "root"),
        node("Div", "x root"),
    ]
    check(gpu, nodes, arrays(x=(3, 40)), {"last": np.array([-1]), "epsilon": np.float32(1e-5)})


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize(("queries", "depth", "value_depth"), [(37, 256, 256), (35, 138, 6)])
def test_deep_heads_never_store_their_scores(gpu, kernels, queries, depth, value_depth):
    feeds = arrays(q=(2, queries, depth), k=(2, depth, 70), v=(2, 70, value_depth))
    feeds["q"] /= 16
    model = make_model(PLAIN, feeds)
    actual, shaders = gpu.call(kernels_of, model, feeds)
    assert_close(actual, oracle(model, feeds), atol=2e-5)
    assert shaders == 1


@pytest.mark.parametrize("zeros", [None, "packed"])
def test_three_4_bit_projections_are_one_product(gpu, zeros):
    nodes, constants = [], {}
    for name, columns in (("q", 520), ("k", 8), ("v", 12)):
        step, own = product(96, columns, zeros=zeros, bias=name == "k")
        step.input[1:], step.output[0] = [x and name + x for x in step.input[1:]], name
        nodes, constants = [*nodes, step], constants | {name + x: y for x, y in own.items()}
    nodes += [node("Concat", "q k v", "all", axis=1), node("Relu", "all")]
    feeds = arrays(a=(1, 96))
    kernels, _ = check_tuned(gpu, make_model(nodes, feeds, constants), [feeds], {}, atol=1e-5)
    assert kernels == [["nbits_matvec", "concat"]]
