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


def test_a_mean_along_another_axis_is_not_mistaken_for_one(gpu):
    feeds = {"x": random_array((40, 40))}
    nodes = [node("ReduceMean", "x first", "mean"), CENTRE[1], *DEVIATION, *DIVIDE]
    model = make_model(nodes, feeds, CONSTANTS | {"first": np.array([0])})
    assert_close(gpu.run(model, feeds), oracle(model, feeds))
