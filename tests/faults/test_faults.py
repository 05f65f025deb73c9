"""Kinds of fault that WebGPU runtimes have shipped, ours too, under WebGPU's default limits."""

import numpy as np
import pytest

import onnxide
from onnxide.ir.target import DEFAULT_LIMITS
from tests.faults import exports, forms, harder, irregular, sizes
from tests.faults.cases import CASES
from tests.rig.models import assert_close, oracle
from tests.rig.remote import device

LONGER = {module.__name__ for module in (exports, forms, irregular, sizes)}
"""Their cases chain several operators, and run on the kernels for GPUs."""
SINGLE = [name for name, make in CASES.items() if make.__module__ not in LONGER]
assert harder.__name__ in {CASES[name].__module__ for name in SINGLE}


def compare(results, expected, tolerances):
    assert list(results) == list(expected)
    for output, value in expected.items():
        if results[output].dtype == value.dtype and np.array_equal(results[output], value):
            continue  # Far quicker for the large ones.
        tolerance = tolerances.get(value.dtype.name)
        assert_close(results[output], value, rtol=tolerance, atol=tolerance, name=output)


@pytest.mark.parametrize("name", SINGLE)
def test_fault(gpu, name):
    model, feeds = CASES[name]()
    results = gpu.run(model, feeds, limits=DEFAULT_LIMITS)
    compare(results, oracle(model, feeds), {"float32": 1e-5, "float16": 2e-3})


async def run_in_one_session(model, runs, limits, cpu_fallback):
    options = {"device": await device(limits), "cpu_fallback": cpu_fallback}
    async with await onnxide.load(model, **options) as session:
        return [await session.run(feeds) for feeds in runs]


def needs_the_cpu(model):
    edges = (*model.graph.input, *model.graph.output)
    has_text = any(info.type.tensor_type.elem_type == 8 for info in edges)
    return has_text or any(node.domain == "ai.onnx.ml" for node in model.graph.node)


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize("name", [name for name in CASES if name not in SINGLE])
def test_case(gpu, kernels, name):
    model, feeds = CASES[name]()
    runs = feeds if isinstance(feeds, list) else [feeds]
    fallback = needs_the_cpu(model) and CASES[name].__module__ != exports.__name__
    results = gpu.call(run_in_one_session, model, runs, DEFAULT_LIMITS, fallback)
    for each, result in zip(runs, results, strict=True):
        compare(result, oracle(model, each), {"float32": 1e-4, "float16": 5e-3})
