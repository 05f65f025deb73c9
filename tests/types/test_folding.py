"""Element-wise work on constants and sizes happens on the host, and gives the GPU's results."""

import numpy as np
import pytest

import onnxide
from onnxide import dtypes
from tests.rig.models import assert_close, make_model, node, oracle
from tests.types.samples import pairs


async def run_all(model, all_feeds):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        results = [await session.run(feeds) for feeds in all_feeds]
        return (
            results,
            {row.op for row in session.placement() if row.place != "host"},
            session._traces,
        )


@pytest.mark.parametrize("name", ["int64", "float32"])
def test_constants_fold_to_what_the_gpu_computes(gpu, name):
    a, b = pairs(dtypes.BY_NAME[name], 301)
    nodes = [node(op, "a b", op) for op in ("Div", "Mod", "Pow", "Max", "Less")]
    nodes += [node("Mod", "a b", "fmod", fmod=1), node("Sign", "a", "sign")]
    operands = {"a": a, "b": b}
    (folded,), elsewhere, _ = gpu.call(run_all, make_model(nodes, {}, operands, opset=28), [{}])
    assert not elsewhere
    assert_close(folded, gpu.run(make_model(nodes, operands, opset=28), operands))


def test_arithmetic_on_sizes_needs_one_trace(gpu):
    nodes = [
        node("Shape", "x", "n"),
        node("Sub", "n seven", "gap"),
        node("Div", "gap three", "quotient"),
        node("Mod", "gap three", "remainder", fmod=1),
        node("Sign", "gap", "sign"),
        node("Clip", "gap three seven", "clipped"),
        node("Cast", "n", "real", to=1),
        node("Pow", "real minus_half", "scale"),
        node("Less", "scale limit", "long"),
        node("Where", "long scale limit", "chosen"),
        node("Div", "real limit", "ratio"),
        node("Max", "ratio real", "larger"),
        node("Ceil", "larger", "rounded"),
        node("Cast", "rounded", "count", to=7),
    ]
    constants = {"seven": np.int64(7), "three": np.int64(3)}
    constants |= {"minus_half": np.float32(-0.5), "limit": np.float32(0.3)}
    all_feeds = [{"x": np.zeros((n, n + 4), np.float32)} for n in (2, 7, 11, 300)]
    model = make_model(nodes, all_feeds[0], constants, free=True)
    results, elsewhere, traces = gpu.call(run_all, model, all_feeds)
    assert (elsewhere, traces) == (set(), 1)
    assert_close(results, [oracle(model, feeds) for feeds in all_feeds])


def test_a_size_plus_a_huge_constant_is_exact(gpu):
    feeds = {"x": np.zeros((3, 5), np.float32)}
    nodes = [node("Shape", "x", "n"), node("Add", "n huge")]
    model = make_model(nodes, feeds, {"huge": np.int64(2**62 + 1)}, free=True)
    assert gpu.run(model, feeds)["y"].tolist() == [2**62 + 4, 2**62 + 6]
