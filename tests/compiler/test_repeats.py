"""Work that repeats is traced once, and work that only looks the same is not mistaken for it."""

import sys
from collections import Counter

import numpy as np
import pytest

import onnxide
from onnxide.compiler import compiler, tracer
from onnxide.compiler.compiler import Compiler
from onnxide.ir.context import Options
from onnxide.passes import lower
from onnxide.plan.dry_run import Example, Rehearsal, from_array
from onnxide.plan.export import read_file
from tests.models import tiny
from tests.rig.models import check, make_model, node, random_array

TOKENS = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), np.ones((1, 9), np.int64))


@pytest.fixture
def rehearse(tmp_path):
    """Reads a model, and gives a function that traces it without a GPU."""

    def prepare(proto, feeds):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.onnx"
        path.write_bytes(proto.SerializeToString())
        model, _ = read_file(path)
        program = (tuple(feeds), tuple(info.name for info in model.graph.outputs), ())

        def trace():
            rehearsal = Rehearsal(Compiler(model, Options()))
            rehearsal.cover(Example(program, [*map(from_array, feeds.values())]))
            return rehearsal

        return trace

    return prepare


def comparable(rehearsal):
    """The plan and its placements, with constants numbered in order of appearance."""
    numbers = {}
    steps = [step for each in rehearsal.segments for step in each["main"]["steps"]]
    for binding in (binding for step in steps for binding in step.get("bindings", ())):
        if binding[0] == "constant":
            binding[1] = numbers.setdefault(binding[1], len(numbers))
    tables = [(each["shaders"], each["guards"], each["faults"]) for each in rehearsal.segments]
    return steps, tables, rehearsal.compiler.placements


def calls(function):
    """How often each Python function is called, by qualified name."""
    counts = Counter()

    def count(frame, event, _):
        if event == "call":
            counts[frame.f_code.co_qualname] += 1

    sys.setprofile(count)
    try:
        function()
    finally:
        sys.setprofile(None)
    return counts


@pytest.mark.parametrize(
    ("build", "feeds"),
    [
        (tiny.bert, TOKENS),
        (tiny.llama, tiny.llama_feeds()),
        (tiny.switching_decoder, tiny.switching_feeds()),
    ],
    ids=["bert", "llama", "switching"],
)
def test_the_plan_is_the_same_when_nothing_is_reused(rehearse, monkeypatch, build, feeds):
    class Forgetful(dict):
        def get(self, key):
            return None

    trace = rehearse(build(), feeds)
    reusing = comparable(trace())
    monkeypatch.setattr(compiler, "CompileCache", lambda: lower.CompileCache(shaders=Forgetful()))
    monkeypatch.setattr(tracer, "repeat_key", lambda *_: None)
    assert comparable(trace()) == reusing


def test_work_grows_linearly_and_more_layers_generate_no_more_code(rehearse):
    traces = [rehearse(tiny.bert(layers=layers), TOKENS) for layers in (2, 4, 10)]
    traces[0]()  # Imports and templates.
    few, some, many = map(calls, traces)
    assert many["generate"] == few["generate"] > 0
    assert (many.total() - some.total()) / 6 <= 1.05 * (some.total() - few.total()) / 2


def test_nodes_that_differ_only_in_an_attribute(gpu):
    nodes = [
        node("Shape", "x", "all"),
        node("Shape", "x", "last", start=1),
        node("Transpose", "x", "same", perm=[0, 1]),
        node("Transpose", "x", "flipped", perm=[1, 0]),
        node("ConstantOfShape", "all", "zero", value=np.array([0.0], np.float32)),
        node("ConstantOfShape", "all", "negative", value=np.array([-0.0], np.float32)),
        node("ConstantOfShape", "all", "whole", value=np.array([0], np.int32)),
    ]
    found = check(gpu, nodes, {"x": random_array((3, 3))}, free=True)
    assert np.signbit(found["negative"]).all() and not np.signbit(found["zero"]).any()


def test_passes_that_differ_only_in_what_they_read(gpu):
    nodes = [
        node("Sub", "a b", "forward"),
        node("Sub", "b a", "backward"),
        node("Sub", "a a", "itself"),
        node("Mul", "a two", "doubled"),
        node("Mul", "a three", "tripled"),
        node("Transpose", "b", "flipped"),
        node("Sub", "a flipped", "across"),
        node("MatMul", "a b", "first"),
        node("Relu", "first", "rectified"),
        node("MatMul", "b a", "second"),
        node("Neg", "second", "negated"),
    ]
    feeds = {"a": random_array((12, 12)), "b": random_array((12, 12), seed=1)}
    check(gpu, nodes, feeds, {"two": np.float32(2), "three": np.float32(3)})


def test_a_repeated_pass_reports_its_own_node(gpu):
    feeds = {"x": random_array(5), "i": np.array([1, 2]), "j": np.array([1, 7])}
    nodes = [node("Gather", "x i", "p", name="good"), node("Gather", "x j", "q", name="bad")]
    for order in (nodes, nodes[::-1]):
        with pytest.raises(onnxide.Error, match="'bad'"):
            gpu.run(make_model(order, feeds), feeds)
