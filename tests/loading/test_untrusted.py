"""A model is untrusted: what it can ask for is bounded, and its text is never code."""

import asyncio

import numpy as np
import pytest
from onnx import TensorProto, helper

import onnxide
from onnxide.errors import LimitError
from tests.loading.mutants import HOSTILE
from tests.loading.samples import graph
from tests.loading.test_read import REFUSED
from tests.rig.models import assert_close, make_model, node
from tests.rig.remote import raises

pytestmark = pytest.mark.time_limit(120)

FEEDS = {"x": np.float32([1])}
HUGE = {
    "ConstantOfShape": ("a", {"a": [2**20, 2**20]}),
    "Expand": ("one a", {"a": [2**31, 4]}),
    "Tile": ("one a", {"a": [2**40]}),
    "Pad": ("one a", {"a": [0, 2**40]}),
    "Range": ("a b c", {"a": 0, "b": 2**40, "c": 1}),
    "OneHot": ("a b c", {"a": [0], "b": 2**40, "c": [0, 1]}),
}


@pytest.mark.parametrize(
    "case", ["cycle", "recursion", "multiplying functions", "very deep subgraphs", "rank", "huge"]
)
def test_refused_at_load(gpu, case):
    model, error, words = REFUSED[case]
    with pytest.raises(error, match=words):
        gpu.run(model.SerializeToString(), FEEDS)


@pytest.mark.parametrize("op", HUGE)
def test_a_tiny_file_that_asks_for_a_huge_constant(gpu, op):
    inputs, integers = HUGE[op]
    constants = {name: np.array(value, np.int64) for name, value in integers.items()}
    model = make_model(node(op, inputs), {}, {"one": np.float32([1]), **constants})
    with pytest.raises(LimitError):
        gpu.run(model, {}, cpu_fallback=True)


def test_names_do_not_reach_shaders(gpu):
    async def run(model, feeds):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            return await session.run(feeds), list(session.shaders())

    x, rows, picked, y = (f"{name}{HOSTILE}" for name in ("x", "rows", "picked", "y"))
    feeds = {x: np.float32([[1, 2], [3, 4]]), rows: np.int64([1, 0])}
    nodes = [node("Gather", [x, rows], [picked], name=x), node("MatMul", [picked, x], [y], name=y)]
    model = make_model(nodes, feeds, free={x: [HOSTILE, 2]})
    outputs, shaders = gpu.call(run, model, feeds)
    assert_close(outputs, {y: feeds[x][::-1] @ feeds[x]})
    assert shaders
    assert not any("pwned" in shader for shader in shaders)


@pytest.mark.parametrize("work", ["Neg", "Identity"])
@pytest.mark.parametrize("condition", ["", "yes"], ids=["no condition", "always true"])
def test_an_endless_loop_can_be_cancelled(gpu, condition, work):
    async def cancel(model):
        async with await onnxide.load(model) as session:
            with raises(TimeoutError):
                await asyncio.wait_for(session.run(FEEDS), 1)
            return await session.run(FEEDS, outputs=["before"])

    step = [node(work, "state", "next"), node("Identity", "going", "still")]
    body = graph(step, "iteration going state", "still next")
    body.input[2].CopyFrom(helper.make_tensor_value_info("state", TensorProto.FLOAT, [1]))
    nodes = [node("Neg", "x", "before"), node("Loop", ["", condition, "before"], body=body)]
    model = make_model(nodes, FEEDS, {"yes": np.array(True)})
    assert_close(gpu.call(cancel, model), {"before": -FEEDS["x"]})
