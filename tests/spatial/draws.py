"""Seeded random choices, and a check that gives operators free sizes and channels-last inputs."""

import os
import random

import numpy as np
import pytest

from tests.rig.models import assert_close, check, node, oracle

ROUNDS = int(os.environ.get("ONNXIDE_TEST_ROUNDS", "1"))
"""Multiplies the number of random cases, for a longer search than CI has time for."""


def seeds(count):
    """The second half of the usual draws is left to `--slow`."""
    slow = range((count + 1) // 2, count if ROUNDS == 1 else 0)
    marked = (
        pytest.param(n, marks=[pytest.mark.slow] * (n in slow)) for n in range(count * ROUNDS)
    )
    return pytest.mark.parametrize("seed", list(marked))


class Draw(random.Random):
    def flag(self):
        return self.randint(0, 1)

    def sizes(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def normal(self, *shape, scale=1.0, mean=0.0, dtype=np.float32):
        generator = np.random.default_rng(self.getrandbits(32))
        return np.asarray(generator.standard_normal(shape) * scale + mean).astype(dtype)

    def check(self, gpu, operator, feeds, constants=None, **options):
        """Hold a node to the oracle, with sizes free or fixed and `x` in either layout."""
        __tracebackhide__ = True
        nodes, feeds = [operator], dict(feeds)
        if feeds["x"].ndim > 2 and self.flag():
            rank = feeds["x"].ndim
            feeds["pixels"] = np.ascontiguousarray(np.moveaxis(feeds.pop("x"), 1, -1))
            nodes.insert(
                0, node("Transpose", "pixels", "x", perm=[0, rank - 1, *range(1, rank - 1)])
            )
        return check(gpu, nodes, feeds, constants, free=bool(self.flag()) or None, **options)


def int64(*values):
    return np.array(values, np.int64)


async def run_each(model, all_feeds):
    """The outputs for each of `all_feeds`, and how many traces and dispatches each run took."""
    import onnxide

    device = await onnxide.request_device()
    results, traces, dispatches = [], [], []
    async with await onnxide.load(model, device=device, cpu_fallback=False) as session:
        for feeds in all_feeds:
            before = session._traces, device._counters()["dispatches"]
            results.append(await session.run(feeds))
            traces.append(session._traces - before[0])
            dispatches.append(device._counters()["dispatches"] - before[1])
    device.destroy()
    return results, traces, dispatches


def check_runs(gpu, model, all_feeds, **tolerances):
    """Hold several runs of one session to the oracle. Gives their traces and dispatches."""
    __tracebackhide__ = True
    results, traces, dispatches = gpu.call(run_each, model, all_feeds)
    assert_close(results, [oracle(model, feeds) for feeds in all_feeds], **tolerances)
    return traces, dispatches
