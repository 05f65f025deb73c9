"""The published MiniLM files, unchanged. Sizes are small because CI has no GPU."""

import sys

import pytest

import onnxide
from onnxide_bench.models.catalogue import MODELS
from onnxide_bench.models.feeds import sentences
from onnxide_bench.models.oracle import Oracle
from tests.models import runs

SIZES = {
    "13 tokens": sentences(1, 13),
    "17 tokens": sentences(1, 17),
    "21 tokens": sentences(1, 21),
    "a padded batch": sentences(3, 7, lengths=[7, 3, 5]),
    "2 tokens": sentences(1, 2),
}


@pytest.fixture(scope="module")
def results(gpu):
    url = gpu.url(MODELS["minilm"].path())
    return dict(zip(SIZES, gpu.call(runs.run_each, url, list(SIZES.values()))))


@pytest.fixture(scope="module")
def oracle():
    return Oracle(MODELS["minilm"].path())


@pytest.mark.parametrize("size", SIZES)
def test_agrees_with_the_oracle(results, oracle, size):
    outputs, _ = results[size]
    MODELS["minilm"].agreement.check(outputs, oracle.run(SIZES[size]))


@pytest.mark.parametrize("size", ["17 tokens", "21 tokens"])
def test_a_new_length_traces_nothing_and_creates_no_pipeline(results, size):
    _, counts = results[size]
    assert counts["traces"] == counts["pipelines"] == 0


def test_a_warm_run_takes_few_dispatches_and_one_readback(results):
    _, counts = results["21 tokens"]
    assert 0 < counts["dispatches"] <= 60
    assert counts["readbacks"] == 1


async def modules_called_in_a_warm_run(model, feeds):
    """The module of every Python function of onnxide that a second run calls."""
    modules = []

    def record(frame, event, _):
        if event == "call" and frame.f_globals.get("__name__", "").startswith("onnxide"):
            modules.append(frame.f_globals["__name__"])

    async with await onnxide.load(model, cpu_fallback=False) as session:
        await session.run(feeds)
        sys.setprofile(record)
        try:
            await session.run(feeds)
        finally:
            sys.setprofile(None)
    return modules


def test_a_warm_run_visits_no_node_in_python(gpu):
    modules = gpu.call(
        modules_called_in_a_warm_run, gpu.url(MODELS["minilm"].path()), SIZES["2 tokens"]
    )
    # The graph has 637 nodes.
    assert 0 < len(modules) < 150
    assert not [name for name in modules if name.startswith(("onnxide.ops", "onnxide.kernels"))]


def test_int8(gpu):
    model, feeds = MODELS["minilm-int8"], sentences(2, 9, lengths=[9, 6])
    model.agreement.check(gpu.run(model.path(), feeds), Oracle(model.path()).run(feeds))
