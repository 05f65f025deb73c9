"""Intermediate values as outputs, kept tensors and the profile."""

import asyncio
import gc
import json

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, make_model, node, random_array
from tests.rig.remote import raises
from tests.runtime.samples import X, assert_near, growing_cache, layers, negation, rows

FUSED = [
    node("Neg", "x", "negative", name="first"),
    node("Shape", "x", "shape"),
    node("Transpose", "negative", "turned"),
    node("Add", "turned c", "y", name="last"),
]


def test_any_value_can_be_an_output(gpu):
    model = make_model(FUSED, {"x": X}, {"c": X.T}, outputs=["y"], free=True)
    expected = {"turned": -X.T, "x": X, "shape": np.array([3, 4]), "c": X.T, "negative": -X}
    assert_close(gpu.run(model, {"x": X}, outputs=list(expected)), expected)


def test_only_the_requested_outputs_are_computed(gpu):
    feeds = {"x": X, "i": np.array([99])}
    model = make_model([node("Neg", "x"), node("Gather", "x i", "failing")], feeds)
    assert_close(gpu.run(model, feeds, outputs=["y"]), {"y": -X})


def test_a_grown_cache_never_changes(gpu):
    async def run(model, pieces):
        async with await onnxide.load(model, cpu_fallback=False) as session:

            async def grow(past, new):
                return (await session.run({"past": past, "new": new}, keep=["present"]))["present"]

            stem = await grow(await grow(pieces[0], pieces[1]), pieces[2])
            branches = await asyncio.gather(grow(stem, pieces[3]), grow(stem, pieces[4]))
            branches += [await grow(branches[0], pieces[5]), await grow(stem, stem)]
            on_host = await session.run({"past": branches[1], "new": pieces[0]})
            return [await x.numpy() for x in (stem, *branches)] + [on_host["present"]]

    pieces = [random_array((2, 1 + seed % 2, 4), seed=seed) for seed in range(6)]
    tails = [[], [3], [4], [3, 5], [0, 1, 2], [4, 0]]
    expected = [np.concatenate([pieces[i] for i in (0, 1, 2, *tail)], axis=1) for tail in tails]
    assert_close(gpu.call(run, growing_cache(), pieces), expected, rtol=0, atol=0)


def test_the_life_of_a_kept_tensor(gpu):
    async def run(model):
        device = await onnxide.request_device()
        async with await onnxide.load(model, device=device) as session:
            kept = (await session.run({"x": X}, keep=["y"]))["y"]
            assert (kept.shape, kept.dtype) == (X.shape, X.dtype)
            await session.run({"x": X + 1})
            with raises(TypeError, "await tensor.numpy"):
                np.asarray(kept)
            empty = (await session.run({"x": X[:0]}, keep=["y"]))["y"]
            assert (await empty.numpy()).shape == (0, 4)
            empty.close()
        (await kept.numpy())[:] = 0
        assert_near(await kept.numpy(), -X)
        async with await onnxide.load(model) as elsewhere:
            with raises(onnxide.InputError, "another device"):
                await elsewhere.run({"x": kept})
        async with await onnxide.load(model, device=device) as session:
            pending = session.run({"x": kept})
            kept.close()
            kept.close()
            assert_near((await pending)["y"], X)
            with raises(onnxide.ClosedError, "input 'x'"):
                await session.run({"x": kept})
            with raises(onnxide.ClosedError):
                await kept.numpy()
        assert device.memory().live == 0

    gpu.call(run, negation())


def test_the_collector_frees_a_kept_tensor_with_no_further_run(gpu):
    async def run(model):
        from onnxide.runtime import bridge

        def live():  # `memory()` would free it first.
            return bridge.ask("deviceState", device=device.handle)["bytes"]

        device = await onnxide.request_device()
        async with await onnxide.load(model, device=device) as session:
            outputs = await session.run({"x": X}, keep=["y"])
        await outputs["y"].numpy()
        assert live() > 0
        outputs["cycle"] = outputs
        del outputs
        gc.collect()
        await asyncio.sleep(0.5)
        assert live() == 0

    gpu.call(run, negation())


def test_profile(gpu):
    async def run(model, matrix):
        async with await onnxide.load(model) as session:
            await session.run({"x": rows(2)})
            warm = session.device._counters()
            await session.run({"x": rows(2)})
            before = session.device._counters()
            profile = await session.profile({"x": rows(2)}, keep=["y"])
            after = session.device._counters()
            assert len(profile.dispatches) == before["dispatches"] - warm["dispatches"]
            assert after["tensors"] == before["tensors"]
            assert_near((await session.run({"x": rows(2)}))["y"], rows(2) @ matrix)
            return profile, [each.node for each in session.placement()]

    profile, names = gpu.call(run, *layers())
    timed = {name for dispatch in profile.dispatches for name in dispatch.nodes}
    assert {name for name in names if name.startswith("Conv")} < timed <= set(names)
    starts = [dispatch.start for dispatch in profile.dispatches]
    assert starts == sorted(starts) and starts[0] == 0
    events = json.loads(profile.chrome_trace())["traceEvents"]
    assert [(event["name"], event["ph"], event["dur"]) for event in events] == [
        (dispatch.kernel, "X", dispatch.milliseconds * 1000) for dispatch in profile.dispatches
    ]


def test_profile_needs_timestamps(gpu):
    async def run(model):
        device = await onnxide.request_device(features=[])
        async with await onnxide.load(model, device=device) as session:
            await session.profile({"x": X})

    with pytest.raises(onnxide.UnsupportedError, match="timestamp-query"):
        gpu.call(run, negation())
