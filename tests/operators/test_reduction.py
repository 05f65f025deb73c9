"""Reductions, softmax, Einsum, Det and the losses, where onnx's node cases do not reach."""

import itertools

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, random_array, reference

REDUCTIONS = ["Sum", "Prod", "Max", "Min", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


def test_every_reduction_over_scattered_axes(gpu):
    x = 1 + np.abs(random_array((3, 2, 5, 7))) / 4
    nodes = [node(f"Reduce{name}", "x axes", name, keepdims=0) for name in REDUCTIONS]
    check(gpu, nodes, {"x": x}, {"axes": np.array([-1, 1])}, free=True)


def test_no_axes_still_applies_the_rest_of_the_operator(gpu):
    x = random_array((3, 5))
    nodes = [node(f"Reduce{n}", "x", n, noop_with_empty_axes=1) for n in ("Sum", "L1", "SumSquare")]
    result = gpu.run(make_model(nodes, {"x": x}), {"x": x})
    assert_close(result, {"Sum": x, "L1": np.abs(x), "SumSquare": x * x})


@pytest.mark.usefixtures("kernels")
def test_64_bit_reductions_are_exact(gpu):
    x = random_array((3, 301), np.int64)
    names = ["Sum", "Prod", "Max", "Min"]
    nodes = [node(f"Reduce{name}", "x axes", name, keepdims=0) for name in names]
    result = gpu.run(make_model(nodes, {"x": x}, {"axes": np.array([1])}), {"x": x})
    assert_close(result, dict(zip(names, [x.sum(1), x.prod(1), x.max(1), x.min(1)])))


def test_the_extremes_of_nothing_are_the_limits_of_a_narrow_type(gpu):
    feeds = {"x": np.zeros((3, 0), np.int8)}
    nodes = [node(f"Reduce{name}", "x axes", name, keepdims=0) for name in ("Max", "Min")]
    result = gpu.run(make_model(nodes, feeds, {"axes": np.array([1])}, free=True), feeds)
    assert_close(result, {"Max": np.full(3, -128, np.int8), "Min": np.full(3, 127, np.int8)})


def test_the_product_of_a_shape_stays_a_size(gpu):
    async def run(model):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            for shape in ((2, 3), (4, 5)):
                result = await session.run({"x": np.ones(shape, np.float32)})
            return result["y"].shape, session._traces, {p.op: p.place for p in session.placement()}

    nodes = [node("Shape", "x", "s"), node("ReduceProd", "s", "n"), node("Reshape", "x n")]
    shape, traces, places = gpu.call(run, make_model(nodes, {"x": random_array((2, 3))}, free=True))
    assert (shape, traces, places["ReduceProd"]) == ((20,), 1, "host")


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint32", "int64"])
def test_arg_extremes_break_ties_by_position(gpu, dtype):
    values = random_array(4, dtype)
    x = values[np.random.default_rng(0).integers(0, 4, (3, 20011))]
    if x.dtype.kind == "f":
        x[2] = np.where(x[2] > values.mean(), 0.0, -0.0)
    nodes = [
        node("ArgMax", "x", "first", axis=1, keepdims=0),
        node("ArgMin", "x", "last", axis=1, keepdims=0, select_last_index=1),
    ]
    expected = {"first": x.argmax(1), "last": x.shape[1] - 1 - x[:, ::-1].argmin(1)}
    assert_close(gpu.run(make_model(nodes, {"x": x}), {"x": x}), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_nan_is_an_extreme_only_in_first_place(gpu, dtype):
    x = np.array([*itertools.product([np.nan, -np.inf, np.inf, 1], repeat=3)], dtype)
    nodes = [
        node(name, "x", f"{name}{last}", axis=1, select_last_index=last)
        for name, last in itertools.product(["ArgMax", "ArgMin"], [0, 1])
    ]
    check(gpu, nodes, {"x": x})


@pytest.mark.parametrize("fed", [True, False])
def test_int32_sums_and_products_saturate(gpu, fed):
    values = [-(2**31), 2**31 - 1, 46341, -46340, 0, 1, -1] if fed else [-(2**31), 70000]
    x = {"x": np.array([*itertools.product(values, repeat=3)], np.int32)}
    names = ["Sum", "Prod", "L1", "SumSquare"]
    nodes = [node(f"Reduce{name}", "x axes", name) for name in names]
    check(gpu, nodes, x if fed else {}, {"axes": np.array([1])} | ({} if fed else x))


@pytest.mark.usefixtures("kernels")
def test_softmax_before_opset_13_merges_the_later_axes(gpu):
    nodes = [node(op, "x", op) for op in ("Softmax", "LogSoftmax", "Hardmax")]
    check(gpu, nodes, {"x": random_array((2, 3, 5))}, opset=11, free=True)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bqhk", [(2, 3, 5, 7), (2, 3, 6, 7)]),
        ("ab,cd,bc", [(3, 9), (5, 2), (9, 5)]),
        ("...iji,j...->i...", [(2, 1, 3, 4, 3), (4, 5)]),
        ("iA, Bx -> BiA", [(3, 2), (5, 4)]),
        ("ij,jk", [(3, 0), (0, 2)]),
    ],
)
def test_einsum(gpu, equation, shapes):
    feeds = {f"x{i}": random_array(shape, seed=i) for i, shape in enumerate(shapes)}
    model = make_model(node("Einsum", list(feeds), equation=equation), feeds, free=True)
    assert_close(gpu.run(model, feeds), {"y": np.einsum(equation, *feeds.values())})


@pytest.mark.parametrize("equation", ["ij,jk->il", "ijk,jk", "ij", "i1,jk", "ij,jk->ii"])
def test_a_wrong_equation_is_an_error(gpu, equation):
    feeds = {"a": random_array((2, 2)), "b": random_array((2, 2))}
    with pytest.raises(onnxide.Error, match="Einsum"):
        gpu.run(make_model(node("Einsum", "a b", equation=equation), feeds), feeds)


def test_determinants_pivot_and_notice_a_singular_matrix(gpu):
    x = random_array((5, 23, 23)) / 3
    x[0] = np.eye(23)[::-1]
    x[1, :, 4] = 0
    result = gpu.run(make_model(node("Det", "x"), {"x": x}), {"x": x})
    assert_close(result["y"], np.linalg.det(x), rtol=1e-3, atol=0)


def test_a_label_outside_the_classes_raises_unless_it_is_ignored(gpu):
    feeds = {"x": random_array((4, 3)), "labels": np.array([0, -100, 2, 1])}
    model = make_model(node("SoftmaxCrossEntropyLoss", "x labels", ignore_index=-100), feeds)
    assert_close(gpu.run(model, feeds), reference(model, feeds))
    with pytest.raises(onnxide.Error, match="label"):
        gpu.run(model, feeds | {"labels": np.array([0, 3, 2, 1])})


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_counting_ngrams(gpu, mode):
    pool = [2, -1, 0, 1, 2, 2, -1, 0, 1, 0, 1, 2]
    grams = {"pool_int64s": pool, "ngram_counts": [0, 2, 6], "ngram_indexes": [5, 4, 3, 2, 1, 0]}
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    weights = [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]
    item = node("TfIdfVectorizer", "x", mode=mode, weights=weights, **grams, **lengths)
    check(gpu, item, {"x": np.random.default_rng(0).integers(-1, 3, (3, 50))}, free=True)
