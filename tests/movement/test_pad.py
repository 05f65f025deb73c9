"""Pad's fill value and pads travel as uniforms."""

import numpy as np
import pytest

from tests.movement.helpers import expected, i64, observe
from tests.rig.models import assert_close, make_model, node, random_array

HALVES = [np.array(value, np.float16) for value in (0.1, -65504, np.inf, 6e-8, -3e-5, -0.0)]
X = random_array((3, 5), np.float16)
PADS = i64(1, 2, 0, 3)


def jobs_with_values_from(source):
    if source == "feed":
        runs = [{"x": X, "value": value} for value in HALVES]
        return [(make_model(node("Pad", "x pads value"), runs[0], {"pads": PADS}), runs)]
    if source == "attribute":
        nodes = [node("Pad", "x", pads=PADS.tolist(), value=float(value)) for value in HALVES]
        return [(make_model(each, {"x": X}, opset=10), [{"x": X}]) for each in nodes]
    constants = [{"pads": PADS, "value": value} for value in HALVES]
    return [(make_model(node("Pad", "x pads value"), {"x": X}, c), [{"x": X}]) for c in constants]


@pytest.mark.parametrize("features", [None, []], ids=["all features", "no features"])
@pytest.mark.parametrize("source", ["attribute", "initializer", "feed"])
def test_a_float16_value_arrives_bit_for_bit_and_creates_no_pipeline(gpu, source, features):
    reports = gpu.call(observe, jobs_with_values_from(source), features)
    for report, value in zip(reports, HALVES, strict=True):
        wanted = np.pad(X.view(np.uint16), ((1, 0), (2, 3)), constant_values=value.view(np.uint16))
        np.testing.assert_array_equal(report["outputs"]["y"].view(np.uint16), wanted)
        assert report["places"] == {"Pad": "gpu"}
    assert [report["pipelines"] for report in reports] == [1] + [0] * (len(HALVES) - 1)


async def shader_of_pad(model, feeds):
    import onnxide

    async with await onnxide.load(model, cpu_fallback=False) as session:
        await session.run(feeds)
        (shader,) = session.shaders("pad")
    return shader, "shader-f16" in (await onnxide.request_device()).features


def test_the_value_is_a_uniform_and_not_a_buffer(gpu):
    feeds = {"x": X, "value": HALVES[0]}
    model = make_model(node("Pad", "x pads value", name="pad"), feeds, {"pads": PADS})
    shader, native = gpu.call(shader_of_pad, model, feeds)
    assert f"value: {'f16' if native else 'u32'}," in shader
    assert shader.count("var<storage") == 2


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_new_pads_create_no_pipeline(gpu, mode):
    x = random_array((4, 3, 7), np.float16)
    choices = [i64(1, 2, 3, 0), i64(0, 0, 0, 0), i64(-2, 1, 3, -1), i64(-1, -1, -2, -1)]
    pad, axes = node("Pad", ["x", "pads", "", "axes"], mode=mode), {"axes": i64(-1, 0)}
    runs = [{"x": x, "pads": pads} for pads in choices]
    fed = make_model(pad, runs[0], axes)
    fixed = [(make_model(pad, {"x": x}, axes | {"pads": pads}), [{"x": x}]) for pads in choices]
    reports = gpu.call(observe, [(fed, runs), *fixed])
    for report, feeds in zip(reports, runs * 2, strict=True):
        assert_close(report["outputs"], expected(fed, feeds), rtol=0, atol=0)
    assert sum(report["pipelines"] for report in reports) == 1
    assert not any(report["traces"] for report in reports[1:4])
