"""GPU bytes, JavaScript proxies and Python's heap stay flat, and the caches are bounded."""

import asyncio
import gc
import itertools
import sys

import numpy as np
import pytest
from onnx import numpy_helper

import onnxide
from tests.rig.models import make_model, node, random_array
from tests.runtime.sabotage import javascript
from tests.runtime.samples import X, assert_near, growing_cache, layers, negation, rows


def count_proxies():
    """Start counting the proxies of Python objects that JavaScript has made and not destroyed.

    Pyodide registers each for finalisation, and unregisters it when it is destroyed. Dawn's Node
    package registers its buffers too.
    """
    if sys.platform != "emscripten":
        return int, int
    return javascript("""(() => {
      const { prototype } = FinalizationRegistry;
      const { register, unregister } = prototype;
      const tokens = new Set();
      prototype.register = function (target, held, token) {
        if (!(target instanceof GPUBuffer)) tokens.add(token ?? {});
        return register.call(this, target, held, token);
      };
      prototype.unregister = function (token) {
        tokens.delete(token);
        return unregister.call(this, token);
      };
      return [() => tokens.size, () => Object.assign(prototype, { register, unregister })];
    })()""")


async def growth(device, step, warm_up, count):
    """What `count` calls of `step` add to each measure, after `warm_up` calls."""

    async def measure():
        gc.collect()
        await asyncio.sleep(0.05)
        counters, objects = device._counters(), gc.get_objects()
        return {
            "gpu bytes": device.memory().live,
            "proxies of Python": proxies(),
            "proxies of JavaScript": wrappers(),
            "objects": len(objects),
            "blocks": sys.getallocatedblocks(),
            **{name: counters[name] for name in ("sessions", "tensors", "calls", "pipelines")},
        }

    def wrappers():
        """Each proxy of a JavaScript object holds a reference to its type."""
        if sys.platform != "emscripten":
            return 0
        from pyodide.ffi import JsProxy

        kinds = [JsProxy, *type.__subclasses__(type(javascript("({})")))]
        return sum(sys.getrefcount(kind) for kind in kinds)

    proxies, stop = count_proxies()
    try:
        for index in range(warm_up):
            await step(index)
        await measure()
        before = await measure()
        for index in range(count):
            await step(index)
        await measure()  # What a finaliser lets go of is freed by the next collection.
        return {name: value - before[name] for name, value in (await measure()).items()}
    finally:
        stop()


def assert_flat(added, count):
    """Anything that leaks does so at least once a step."""
    noisy = ("objects", "blocks", "proxies of Python", "proxies of JavaScript")
    assert all(added[name] < count / 2 for name in noisy), added
    assert all(value <= 0 for name, value in added.items() if name not in noisy), added


def test_2000_runs_at_changing_sizes(gpu):
    async def run(model):
        device = await onnxide.request_device()
        async with await onnxide.load(model, device=device) as session:

            async def step(index):
                x = np.full((1 + index * 37 % 100, 4), index, np.float32)
                y = (await session.run({"x": x}, keep=["y"] * (index % 2)))["y"]
                assert index % 2 or (y == -index).all()

            return await growth(device, step, 200, 2000)

    assert_flat(gpu.call(run, negation()), 2000)


def test_100_cycles_of_loading_and_closing(gpu):
    async def run(content):
        device = await onnxide.request_device()

        async def step(index):
            session = await onnxide.load(content, device=device)
            await session.run({"i": [index]})
            assert device.memory().live > 1 << 17
            if index % 4:  # The others are left to the collector.
                session.close()

        added = await growth(device, step, 8, 100)
        assert device.memory().live == 0
        return added

    table = {"table": random_array((1024, 64))}
    model = make_model(node("Gather", "table i"), {"i": np.array([0])}, table)
    assert_flat(gpu.call(run, model.SerializeToString()), 100)


def test_devices_go_with_their_last_user(gpu):
    async def run(model):
        async def devices():
            gc.collect()
            await asyncio.sleep(0.05)
            return witness._counters()["devices"]

        witness = await onnxide.request_device()
        before = await devices()
        for _ in range(3):
            session = await onnxide.load(model, device=await onnxide.request_device())
            kept = (await session.run({"x": X}, outputs=["x"], keep=["x"]))["x"]
        del session
        assert await devices() <= before
        assert_near(await kept.numpy(), X)

    gpu.call(run, negation())


def test_idle_buffers_are_bounded(gpu):
    async def run(model):
        device = await onnxide.request_device()
        async with await onnxide.load(model, device=device) as session:
            x = np.zeros((1 << 20, 4), np.float32)
            kept = [await session.run({"x": x}, outputs=["x"], keep=["x"]) for _ in range(20)]
            assert device.memory().live >= 20 * x.nbytes
            kept.clear()
            await asyncio.sleep(0)  # The event loop still holds the last result.
            return device.memory()

    memory = gpu.call(run, negation())
    assert memory.idle <= 256 << 20
    assert memory.live - memory.idle < 1 << 20


def test_a_growing_cache_rarely_allocates(gpu):
    async def run(model):
        async with await onnxide.load(model) as session:
            cache, new = np.zeros((2, 0, 4), np.float32), np.ones((2, 64, 4), np.float32)
            before = session.device._counters()["buffers"]
            for _ in range(200):
                outputs = await session.run({"past": cache, "new": new}, keep=["present"])
                cache = outputs["present"]
            return session.device._counters()["buffers"] - before

    assert gpu.call(run, growing_cache()) < 20


@pytest.mark.parametrize("restore_first", [False, True])
def test_plans_are_bounded_and_freed_weights_come_back(gpu, restore_first):
    async def run(model, matrix, weight, restore_first):
        async def check(*, weights):
            assert_near((await session.run({"x": x}))["y"], x @ matrix)
            if weights:
                assert ((await session.run({"x": x}, outputs=["w1"]))["w1"] == weight).all()

        x, device = rows(2), await onnxide.request_device()
        async with await onnxide.load(model, device=device) as session:
            await check(weights=False)
            assert session._compiler.replacement(0), "the test needs a weight that is freed"
            await check(weights=restore_first)
            live = device.memory().live
            # Each order of outputs is a program of its own.
            for names in itertools.islice(itertools.permutations("abcdef"), 530):
                await session.run({"x": x}, outputs=names)
            assert len(session._compiler.placements) < 100
            await check(weights=False)
            assert device.memory().live <= live
            await check(weights=True)
            await check(weights=False)
        assert device.memory().live == 0

    model, matrix = layers()
    model.graph.node.extend(node("Size", "x", name) for name in "abcdef")
    weight = numpy_helper.to_array(model.graph.initializer[0])
    gpu.call(run, model, matrix, weight, restore_first)
