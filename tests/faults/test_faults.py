"""The kinds of fault that WebGPU runtimes have shipped, under WebGPU's default limits."""

import numpy as np
import pytest

from onnxide.compiler.context import DEFAULT_LIMITS
from tests.faults import harder  # noqa: F401 - it adds its cases
from tests.faults.cases import CASES
from tests.rig.models import assert_close, oracle

TOLERANCES = {"float32": 1e-5, "float16": 2e-3}


@pytest.mark.parametrize("name", CASES)
def test_fault(gpu, name):
    model, feeds = CASES[name]()
    results, expected = gpu.run(model, feeds, limits=DEFAULT_LIMITS), oracle(model, feeds)
    assert list(results) == list(expected)
    for output, value in expected.items():
        if results[output].dtype == value.dtype and np.array_equal(results[output], value):
            continue  # Far quicker for the large ones.
        tolerance = TOLERANCES.get(value.dtype.name)
        assert_close(results[output], value, rtol=tolerance, atol=tolerance, name=output)
