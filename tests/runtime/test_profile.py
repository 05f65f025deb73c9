"""What a profile holds."""

import itertools

import numpy as np

import onnxide
from tests.rig.models import make_model, node


def test_nodes_on_the_cpu_are_timed_in_their_turn(gpu):
    async def timings(model, feeds):
        async with await onnxide.load(model) as session:
            return [tuple(timing) for timing in (await session.profile(feeds)).dispatches]

    nodes = [
        node("Neg", "x", "a", name="before"),
        node("Cast", "a", "text", name="spell", to=8),
        node("Cast", "text", "b", name="read", to=1),
        node("Exp", "b", "y", name="after"),
    ]
    feeds = {"x": np.arange(4000, dtype=np.float32) / 4000}
    kernels, names, starts, times = zip(*gpu.call(timings, make_model(nodes, feeds), feeds))
    assert names == (["before"], ["spell"], ["read"], ["after"])
    assert kernels[1:3] == ("cpu:Cast", "cpu:Cast")
    assert min(times[1:3]) > 0
    for (start, time), (later, _) in itertools.pairwise(zip(starts, times)):
        assert start + time <= later + 1e-6
