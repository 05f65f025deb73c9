"""onnx's node cases, at their own tolerances. Choose some by name with `-k`."""

import numpy as np
import pytest

from tests.conformance import cases
from tests.conformance.lists import KNOWN_FAILURES, MAY_FALL_BACK


async def run_case(model, all_feeds, may_fall_back):
    import onnxide

    async with await onnxide.load(model, cpu_fallback=may_fall_back) as session:
        results = [await session.run(feeds) for feeds in all_feeds]
        fell_back = may_fall_back and any(row.place == "cpu" for row in session.placement())
    return results, fell_back


def assert_matches(actual, expected, case, name):
    __tracebackhide__ = True
    if expected is None:
        assert actual is None, f"{name} should be absent"
    elif isinstance(expected, list):
        assert isinstance(actual, list), f"{name} should be a sequence"
        assert len(actual) == len(expected), f"{name} has {len(actual)} items, not {len(expected)}"
        for position, pair in enumerate(zip(actual, expected)):
            assert_matches(*pair, case, f"{name}[{position}]")
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        if "float" not in expected.dtype.name:
            np.testing.assert_array_equal(actual, expected, err_msg=name)
            return
        # As onnx's own runner does: two units in the last place of a bfloat16.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        with np.errstate(invalid="ignore"):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=case.atol, err_msg=name)


def _parameter(name):
    reason = KNOWN_FAILURES.get(name)
    return pytest.param(name, marks=[pytest.mark.xfail(reason=reason, strict=True)] * bool(reason))


@pytest.mark.time_limit(120)
@pytest.mark.parametrize("name", [_parameter(name) for name in cases.index()])
def test_onnx(gpu, name, record_property):
    record_property("plain", cases.index()[name])
    case, may_fall_back = cases.load(name), name in MAY_FALL_BACK
    all_feeds = [feeds for feeds, _ in case.runs]
    results, fell_back = gpu.call(run_case, case.model, all_feeds, may_fall_back)
    for actual, (_, expected) in zip(results, case.runs):
        for output, value in expected.items():
            assert_matches(actual[output], value, case, output)
    assert fell_back == may_fall_back, "it needs no fallback: take it off may_fall_back.txt"
    record_property("fell_back", fell_back)


def test_listed_names_exist():
    assert not (set(KNOWN_FAILURES) | set(MAY_FALL_BACK)) - set(cases.index())
