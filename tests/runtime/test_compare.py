"""`onnxide.compare` finds a planted fault, and nothing else."""

import numpy as np
import pytest

import onnxide
from onnxide.codegen import shader
from onnxide_bench.models.feeds import sentences
from tests.models import tiny
from tests.rig.models import make_model, node, random_array
from tests.runtime.samples import X, counting_loop, layers, rows, trips

CHAIN = [
    node("Abs", "x", "a", name="before"),
    node("Gelu", "a", "q", name="foreign", domain="com.microsoft"),
    node("Tanh", "q", "t", name="middle"),
    node("Sigmoid", "t", "s", name="planted"),
    node("Neg", "s", "n", name="after"),
    node("RandomUniformLike", "x", "noise", name="random"),
    node("Add", "n noise", "y", name="last"),
]


async def compare_with_a_wrong_sigmoid(model, applies):
    def wrong(structure):
        code = real(structure)
        head = "fn sigmoid_f32(x: f32) -> f32 {"
        return code.replace(head, head + " if x > 0.7 { return 0.5; }") if applies(code) else code

    real, shader.render = shader.render, wrong
    try:
        return await onnxide.compare(model, {"x": X}, cpu_fallback=False)
    finally:
        shader.render = real


def test_a_wrong_kernel(gpu):
    def always(code):
        return True

    report = gpu.call(compare_with_a_wrong_sigmoid, make_model(CHAIN, {"x": X}), always)
    found = report.first
    assert not report.ok
    assert (found.node, found.op, found.output, found.fused) == ("planted", "Sigmoid", "s", False)
    assert found.error == pytest.approx(np.abs(found.actual - found.expected).max())
    assert 0.1 < found.error < 0.3
    assert any("return 0.5" in shader for shader in found.shaders)
    assert list(report.skipped) == ["foreign"]
    assert "node 'planted' (Sigmoid) differs" in repr(report)


def test_a_kernel_that_is_wrong_only_when_fused(gpu):
    def beside_tanh(code):
        return "tanh_f32" in code

    report = gpu.call(compare_with_a_wrong_sigmoid, make_model(CHAIN, {"x": X}), beside_tanh)
    assert (report.first.node, report.first.fused) == ("planted", True)
    assert list(report.skipped) == ["foreign", "random"]
    assert any("return 0.5" in shader for shader in report.first.shaders)


def test_correct_models_agree(gpu):
    async def run(cases):
        return [await onnxide.compare(model, feeds) for model, feeds in cases]

    half = {"x": random_array((5, 8), np.float16), "z": np.array([np.nan, np.inf, -1], "f4")}
    cases = [
        (counting_loop(), trips(3)),
        (make_model([node("Softmax", "x"), node("Neg", "z", "n")], half), half),
    ]
    for report in gpu.call(run, cases):
        assert report.ok and report.checked and not report.skipped, report


@pytest.mark.models
def test_a_transformer_with_padding_agrees(gpu):
    async def run(model, feeds):
        return await onnxide.compare(model, feeds)

    report = gpu.call(run, tiny.bert(layers=1), sentences(2, 5, [5, 2], vocabulary=300))
    assert report.ok and report.checked > 50 and not report.skipped, report


def test_a_session_whose_weights_were_repacked(gpu):
    async def run(model):
        async with await onnxide.load(model) as session:
            await session.run({"x": rows(2)})
            return await onnxide.compare(session, {"x": rows(2).tolist()})

    report = gpu.call(run, layers()[0])
    assert report.ok and report.checked == 7
