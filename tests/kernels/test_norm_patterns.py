"""Norms that a model spells out in small nodes become one dispatch."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, make_model, node, oracle, random_array

CONSTANTS = {
    "last": np.array([-1]),
    "two": np.float32(2),
    "one": np.float32(1),
    "epsilon": np.float32(1e-5),
    "scale": random_array((40,)),
}
CENTRE = [node("ReduceMean", "x last", "mean"), node("Sub", "x mean", "c")]
PLAIN = [node("Identity", "x", "c")]
DEVIATION = [
    node("Pow", "c two", "square"),
    node("ReduceMean", "square last", "variance"),
    node("Add", "variance epsilon", "padded"),
    node("Sqrt", "padded", "deviation"),
]
DIVIDE = [node("Div", "c deviation", "n")]
INVERT = [node("Reciprocal", "deviation", "r"), node("Mul", "r c", "n")]
ONE_OVER = [node("Div", "one deviation", "r"), node("Mul", "c r", "n")]


async def count(model, feeds):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        return await session.run(feeds), len(session.shaders())


@pytest.mark.parametrize(("start", "end"), [(CENTRE, DIVIDE), (PLAIN, INVERT), (PLAIN, ONE_OVER)])
def test_one_dispatch(gpu, start, end):
    feeds = {"x": random_array((2, 3, 40)) + np.float32(5)}
    nodes = [*start, *DEVIATION, *end, node("Mul", "n scale")]
    model = make_model(nodes, feeds, CONSTANTS, free={"x": ["batch", "length", 40]})
    actual, shaders = gpu.call(count, model, feeds)
    assert_close(actual, oracle(model, feeds))
    assert shaders == 1


async def dispatches_of(model, all_feeds):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        found = []
        for feeds in all_feeds:
            before = session.device._counters()["dispatches"]
            outputs = await session.run(feeds)
            count = session.device._counters()["dispatches"] - before
            found.append((outputs, count, len(session.shaders("norm"))))
        return found, session._traces


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize("weights", ["plain", "transposed", "4-bit"])
def test_a_product_of_one_row_takes_the_norm_over(gpu, weights):
    k, n = 200, 24
    constants = {"scale": random_array((k,)), "w": random_array((k, n), seed=1)}
    products = [node("MatMul", "n w")]
    if weights == "transposed":
        constants["w"], products = constants["w"].T, [node("Gemm", "n w", transB=1)]
    elif weights == "4-bit":
        constants |= {"w": random_array((n, 7, 16), np.uint8), "s": random_array((n, 7)) / 16}
        sizes = {"K": k, "N": n, "block_size": 32}
        products = [node("MatMulNBits", "n w s", domain="com.microsoft", **sizes)]
    nodes = [node("RMSNormalization", "x scale", "n", name="norm", epsilon=0.5), *products]
    all_feeds = [{"x": 3 * random_array((rows, k))} for rows in (1, 4400, 1)]
    model = make_model(nodes, all_feeds[0], constants, free={"x": ["rows", k]})
    found, traces = gpu.call(dispatches_of, model, all_feeds)
    for feeds, (outputs, _, _) in zip(all_feeds, found):
        assert_close(outputs, oracle(model, feeds), atol=1e-4)
    assert [counts for _, *counts in found] == [[1, 1], [2, 1], [1, 1]]
    assert traces == 1


def test_a_mean_along_another_axis_is_not_mistaken_for_one(gpu):
    feeds = {"x": random_array((40, 40))}
    nodes = [node("ReduceMean", "x first", "mean"), CENTRE[1], *DEVIATION, *DIVIDE]
    model = make_model(nodes, feeds, CONSTANTS | {"first": np.array([0])})
    assert_close(gpu.run(model, feeds), oracle(model, feeds))
