"""A failure inside a model names its node, and leaves the session usable."""

import asyncio

import numpy as np
import pytest

import onnxide
from onnxide.compiler import segment
from onnxide.passes import lower
from tests.rig.models import make_model, node
from tests.rig.remote import raises
from tests.runtime.samples import X, assert_near, layers, negation, rows


def test_a_file_that_is_no_model_and_an_unknown_operator(gpu):
    with pytest.raises(onnxide.LoadError, match="not an ONNX model"):
        gpu.run(b"\xff" * 100, {})
    with pytest.raises(onnxide.UnsupportedError, match=r"unknown operators: org\.example\.Shine"):
        gpu.run(make_model(node("Shine", "x", domain="org.example"), {"x": X}), {"x": X})


def test_sizes_that_do_not_fit(gpu):
    async def run(model):
        async with await onnxide.load(model) as session:
            words = r"node 'sum' \(Add on float32\[3, 4\], float32\[2, 4\]\): sizes .* broadcast"
            for _ in range(2):  # With no plan yet, then with one whose guard fails.
                with raises(onnxide.ModelError, words):
                    await session.run({"a": X, "b": X[:2]})
                assert_near((await session.run({"a": X, "b": X}))["y"], 2 * X)

    gpu.call(run, make_model(node("Add", "a b", name="sum"), {"a": X, "b": X}, free=True))


@pytest.mark.parametrize(
    ("op", "attributes", "words"),
    [
        ("Softmax", {"axis": "1"}, "axis must be an integer, not '1'"),
        ("Softmax", {"axis": 1.0}, "axis must be an integer, not 1.0"),
        ("Softmax", {"axis": [1]}, "axis must be an integer, not a list"),
        ("LeakyRelu", {"alpha": X}, "alpha must be a number, not a tensor"),
        ("Gelu", {"approximate": 1}, "approximate must be a string"),
        ("MaxPool", {"kernel_shape": 1}, "kernel_shape must be a list of integers, not 1"),
        ("MaxPool", {"kernel_shape": [1], "pads": [0.5, 0.5]}, "pads must be a list of integers"),
        ("Unsqueeze", {"axes": ["0"]}, "axes must be a list of integers"),
    ],
)
def test_an_attribute_of_the_wrong_type(gpu, op, attributes, words):
    feeds = {"x": X[None]}
    model = make_model(node(op, "x", name="odd", **attributes), feeds)
    with pytest.raises(onnxide.ModelError, match=f"node 'odd' .*{words}"):
        gpu.run(model, feeds)


def test_a_result_past_the_size_limit(gpu):
    feeds = {"a": np.ones((40_000, 1), np.float32), "b": np.ones((1, 40_000), np.float32)}
    words = r"node 'outer' \(Mul on float32\[40000, 1\], float32\[1, 40000\]\): .* the limit is"
    with pytest.raises(onnxide.LimitError, match=words):
        gpu.run(make_model(node("Mul", "a b", name="outer"), feeds, free=True), feeds)


INDEXING = {
    "Gather": ("x i", np.array([0, 1])),
    "GatherElements": ("x i", np.array([[0, 1, 0, 1]])),
    "GatherND": ("x i", np.array([[0], [1]])),
    "ScatterElements": ("x i row", np.array([[0, 1, 0, 1]])),
    "ScatterND": ("x i row", np.array([[1]])),
}


@pytest.mark.parametrize("op", INDEXING)
def test_an_index_out_of_range(gpu, op):
    async def run(model, op, good):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            first = await session.run({"x": X, "i": good})
            # 2**32 would pass for 0 if only the low word were looked at.
            for index, x in [(3, X), (-4, X), (2**32, X), (2, X[:2])]:
                bad = np.where(good == 1, index, good)
                words = rf"node 'pick' \({op} on float32\[{len(x)}, 4\], int64.*out of range"
                for keep in ([], ["y"]):
                    with raises(onnxide.InputError, words):
                        await session.run({"x": x, "i": bad}, keep=keep)
                assert_near((await session.run({"x": X, "i": good}))["y"], first["y"])

    inputs, indices = INDEXING[op]
    feeds, free = {"x": X, "i": indices}, {"x": ["rows", 4]}
    model = make_model(node(op, inputs, name="pick"), feeds, {"row": -X[:1]}, free=free)
    gpu.call(run, model, op, indices)


def test_a_bad_index_fails_only_its_own_run(gpu):
    async def run(model):
        async with await onnxide.load(model) as session:
            runs = [session.run({"x": X, "i": [i]}) for i in (0, 7, 1, 9, 2)]
            return await asyncio.gather(*runs, return_exceptions=True)

    results = gpu.call(run, make_model(node("Gather", "x i"), {"x": X, "i": np.array([0])}))
    assert [type(result) for result in results[1::2]] == [onnxide.InputError] * 2
    assert_near(np.concatenate([result["y"] for result in results[::2]]), X)


@pytest.mark.parametrize("stage", ["rendering", "writing", "guards"])
def test_a_trace_that_fails_late_changes_nothing(gpu, stage):
    async def run(model, matrix, stage):
        def broken(*arguments):
            raise KeyError("planted")

        owner, name = {
            "rendering": (lower, "generate"),
            "writing": (segment, "assign_slots"),
            "guards": (onnxide.compiler.compiler, "signature"),
        }[stage]
        async with await onnxide.load(model) as session:
            real = getattr(owner, name)
            setattr(owner, name, broken)
            try:
                named = r"node .*\(Conv on .*" if owner is lower else ""
                with raises(onnxide.InternalError, named + "planted"):
                    await session.run({"x": rows(2)})
            finally:
                setattr(owner, name, real)
            assert_near((await session.run({"x": rows(2)}))["y"], rows(2) @ matrix)

    gpu.call(run, *layers(), stage)


def test_closing_fails_pending_runs(gpu):
    async def run(model):
        session = await onnxide.load(model)
        pending = [session.run({"x": X}) for _ in range(3)]
        session.close()
        session.close()
        for each in pending:
            with raises(onnxide.ClosedError):
                await each

    gpu.call(run, negation())
