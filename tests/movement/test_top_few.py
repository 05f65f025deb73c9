"""A small top-k, which samplers take of a whole vocabulary at every token."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import make_model, node, random_array


def rows_that_test_the_bound(items=40_000):
    """Random; ascending; all equal; and with all that is large in the share of a few threads."""
    crowded = random_array(items) + 100 * (np.arange(items) % 256 < 20)
    return np.float32([random_array(items, seed=1), np.arange(items), np.zeros(items), crowded])


@pytest.mark.parametrize("largest", [1, 0])
def test_it_is_one_dispatch_and_one_readback(gpu, largest):
    async def counted(model, x, counts):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            results = []
            for k in counts:
                before = session.device._counters()
                outputs = await session.run({"x": x, "k": np.array([k], np.int64)})
                after = session.device._counters()
                results.append((outputs, {name: after[name] - before[name] for name in after}))
            return results

    x, counts = rows_that_test_the_bound(), (50, 1, 128)
    top = node("TopK", "x k", "y places", largest=largest)
    model = make_model(top, {"x": x, "k": np.array([1], np.int64)}, free={"x": ["rows", "items"]})
    for k, (outputs, counters) in zip(counts, gpu.call(counted, model, x, counts), strict=True):
        places = np.argsort(-x if largest else x, stable=True)[:, :k]
        np.testing.assert_array_equal(outputs["places"], places)
        np.testing.assert_array_equal(outputs["y"], np.take_along_axis(x, places, 1))
        assert (counters["dispatches"], counters["readbacks"]) == (1, 1)
