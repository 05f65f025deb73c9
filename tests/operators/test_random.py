"""Random operators: the right distributions, as functions of seed, node and index."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import onnxide
from tests.rig.models import check, make_model, node

COUNT = 20_000


async def run_with_seeds(model, feeds, seeds):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        return [await session.run(feeds, seed=seed) for seed in seeds], session._traces


def test_distributions(gpu):
    odds = np.array([[0.1, 0.0, 0.6, 0.3]], np.float32)
    with np.errstate(divide="ignore"):
        feeds = {"p": np.full(COUNT, 0.2, np.float32), "logits": np.log(odds) + 3}
    nodes = [
        node("RandomUniform", [], "uniform", shape=[COUNT], low=-1.0, high=3.0),
        node("RandomNormalLike", "p", "normal", mean=2.0, scale=3.0),
        node("Bernoulli", "p", "hits", dtype=TensorProto.BOOL),
        node("Multinomial", "logits", "picks", sample_size=COUNT),
        node("Dropout", "p ratio training", "dropped mask"),
    ]
    model = make_model(nodes, feeds, {"ratio": np.float32(0.75), "training": np.array(True)})
    (y,), _ = gpu.call(run_with_seeds, model, feeds, [1])
    quartiles = np.quantile(y["uniform"], [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quartiles, [-1, 0, 1, 2, 3], atol=0.06)
    deviations = (np.quantile(y["normal"], [0.0228, 0.1587, 0.5, 0.8413, 0.9772]) - 2) / 3
    np.testing.assert_allclose(deviations, [-2, -1, 0, 1, 2], atol=0.08)
    np.testing.assert_allclose([y["hits"].mean(), y["mask"].mean()], [0.2, 0.25], atol=0.015)
    np.testing.assert_allclose(np.bincount(y["picks"][0]) / COUNT, odds[0], atol=0.015)
    np.testing.assert_allclose(y["dropped"], y["mask"] * 0.8, rtol=1e-6)
    related = np.corrcoef([y["uniform"], np.roll(y["uniform"], 1), y["normal"], y["hits"]])
    assert np.abs(related - np.eye(4)).max() < 0.03


def test_the_seed_of_the_run_and_the_seed_of_the_node(gpu):
    nodes = [
        node("RandomUniform", [], "a", shape=[9]),
        node("RandomUniform", [], "b", shape=[9]),
        node("RandomUniform", [], "own", shape=[9], seed=5.0),
    ]
    runs, traces = gpu.call(run_with_seeds, make_model(nodes, {}), {}, [1, 1, 2, None, None])
    assert traces == 1
    assert np.array_equal(runs[0]["a"], runs[1]["a"])
    assert len({run[name].tobytes() for run in runs[1:] for name in "ab"}) == 8
    assert len({run["own"].tobytes() for run in runs}) == 1


def test_each_iteration_of_a_loop_draws_afresh(gpu):
    names = [helper.make_empty_tensor_value_info(name) for name in ("i", "go", "a", "own")]
    draws = [
        node("RandomNormal", [], "a", shape=[3]),
        node("RandomNormal", [], "own", shape=[3], seed=5.0),
    ]
    body = helper.make_graph(draws, "body", names[:2], names[1:])
    model = make_model(node("Loop", ["n", ""], "all all_own", body=body), {}, {"n": np.int64(4)})
    (first, second), _ = gpu.call(run_with_seeds, model, {}, [1, 2])
    assert len(np.unique([first["all"], second["all"], first["all_own"]])) == 36
    assert np.array_equal(first["all_own"], second["all_own"])


@pytest.mark.parametrize("opset", [7, 10, 12])
def test_the_mask_of_a_dropout_at_rest(gpu, opset):
    check(gpu, node("Dropout", "x", "y mask"), {"x": np.ones(3, np.float32)}, opset=opset)
