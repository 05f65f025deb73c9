"""Every model of the catalogue, unchanged and with no CPU fallback. Opt-in: `--models`."""

import importlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import onnxide
from onnxide_bench.models.catalogue import MODELS
from onnxide_bench.models.oracle import Oracle
from tests.models import runs

pytestmark = pytest.mark.models


@pytest.mark.parametrize("name", [name for name in MODELS if MODELS[name].agreement])
def test_agrees_with_the_oracle(gpu, name):
    model = MODELS[name]
    feeds = model.feeds()
    model.agreement.check(gpu.run(model.path(), feeds), Oracle(model.path()).run(feeds))


@pytest.mark.parametrize(
    ("name", "steps", "near_tie"),
    [("smollm2", 32, 1e-3), ("smollm2-4bit", 32, 0.25), ("whisper-decoder", 8, 1e-3)],
)
def test_greedy_tokens_match_or_part_at_a_near_tie(gpu, name, steps, near_tie):
    path, feeds = MODELS[name].path(), MODELS[name].feeds()
    history = gpu.call(runs.decode, gpu.url(path), feeds, steps)
    for (logits, _), expected in zip(history, Oracle(path).decode(feeds, steps), strict=True):
        if logits.argmax() != expected.argmax():
            assert expected.max() - expected[logits.argmax()] <= near_tie
            break
    traces = [counts["traces"] for _, counts in history]
    # A decoder that switches on If has two segments to a plan.
    assert not any(traces[2:]) if "use_cache_branch" in feeds else sum(traces) <= 2


async def run_and_measure_heap(model, feeds):

    async with await onnxide.load(model, cpu_fallback=False) as session:
        outputs = await session.run(feeds, outputs=[session.outputs[0].name])
    return outputs, importlib.import_module("pyodide_js")._module.HEAPU8.length


@pytest.mark.runtimes("chromium", "node")
def test_the_weights_of_a_543_mb_model_stay_out_of_the_heap(gpu):
    model = MODELS["smollm2"]
    gpu.restart()  # The heap never shrinks, so earlier tests would count.
    _, heap = gpu.call(run_and_measure_heap, gpu.url(model.path()), model.feeds(tokens=[1]))
    assert heap < 300e6


def test_three_gigabytes_of_external_weights(gpu, tmp_path):
    """A chain of products, each with its own 64 MiB matrix."""
    width, count = 4096, 48
    random = np.random.default_rng(0)
    base = random.standard_normal((width, width), np.float32) / np.float32(width**0.5)
    x = expected = random.standard_normal((1, width), np.float32)
    nodes, weights = [], []
    with open(tmp_path / "weights.data", "wb") as file:
        for index in range(count):
            matrix = np.roll(base, 7 * index, axis=1)
            weight = TensorProto(name=f"w{index}", data_type=TensorProto.FLOAT, dims=matrix.shape)
            weight.data_location = TensorProto.EXTERNAL
            place = {"location": "weights.data", "offset": file.tell(), "length": matrix.nbytes}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [f"x{index}", weight.name], [f"x{index + 1}"]))
            file.write(matrix)
            expected = expected @ matrix
    ends = [
        [helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, x.shape)] for i in (0, count)
    ]
    graph = helper.make_graph(nodes, "chain", *ends, weights)
    onnx.save(helper.make_model(graph), tmp_path / "model.onnx")
    try:
        (actual,) = gpu.run(tmp_path / "model.onnx", {"x0": x}).values()
    finally:
        (tmp_path / "weights.data").unlink()
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


def test_piper_reuses_its_plan_for_a_second_sentence(gpu):
    piper = MODELS["piper"]
    feed_sets = [piper.feeds(sentence=0), piper.feeds(sentence=1)]
    _, (outputs, counts) = gpu.call(runs.run_each, gpu.url(piper.path()), feed_sets)
    piper.agreement.check(outputs, Oracle(piper.path()).run(feed_sets[1]))
    assert counts["traces"] == 0


def test_piper_when_an_empty_selection_stops_being_empty(gpu):
    """Loud duration noise leaves the splines' range, which fills selections that were empty.

    The noise becomes -1, -1/2, -1/3 ..., so that the oracle can draw the same.
    """
    piper = MODELS["piper"]
    model = _with_fixed_noise(onnx.load(piper.path()))
    feed_sets = [piper.feeds(), piper.feeds(duration_noise=5.5), piper.feeds()]
    selections = [node.output[0] for node in model.graph.node if node.op_type == "NonZero"]
    probe = onnx.ModelProto.FromString(model.SerializeToString())
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, selections))
    expected = [Oracle(probe).run(feeds) for feeds in feed_sets]
    assert any(not expected[0][name].size and expected[1][name].size for name in selections)
    for (outputs, _), wanted in zip(gpu.call(runs.run_each, model, feed_sets), expected):
        piper.agreement(outputs["output"], wanted["output"])


def _with_fixed_noise(model):
    nodes = []
    for node in model.graph.node:
        if node.op_type != "RandomNormalLike":
            nodes.append(node)
            continue
        noise = node.output[0]
        one = helper.make_tensor("one", TensorProto.FLOAT, [1], [1])
        nodes += [
            helper.make_node("Shape", node.input, [f"{noise}.shape"]),
            helper.make_node("ConstantOfShape", [f"{noise}.shape"], [f"{noise}.ones"], value=one),
            helper.make_node("Constant", [], [f"{noise}.axis"], value_int=-1),
            helper.make_node("CumSum", [f"{noise}.ones", f"{noise}.axis"], [f"{noise}.places"]),
            helper.make_node("Neg", [f"{noise}.places"], [f"{noise}.negative"]),
            helper.make_node("Reciprocal", [f"{noise}.negative"], [noise]),
        ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model
