"""Runs that overlap, runs that are cancelled, and work that is cut into submits."""

import asyncio

import numpy as np
import pytest

import onnxide
from tests.rig.models import make_model, node
from tests.rig.remote import raises
from tests.runtime.sabotage import javascript, watched_device
from tests.runtime.samples import X, assert_near, counting_loop, layers, negation, rows, trips

ENDLESS = 2**50


def test_overlapping_runs_on_several_sessions(gpu):
    async def run(models, matrices, looping):
        *sessions, loop = await asyncio.gather(*map(onnxide.load, [*models, looping]))

        async def worker(seed):
            for step in range(6):
                which, x = (seed + step) % 2, rows(2 + (7 * seed + step) % 11, seed)
                assert_near((await sessions[which].run({"x": x}))["y"], x @ matrices[which])
                count = seed + 30 * (step % 4)
                assert_near((await loop.run(trips(count)))["y"], X + count)

        await asyncio.gather(*map(worker, range(5)))
        for session in (*sessions, loop):
            session.close()

    gpu.call(run, *zip(layers(0), layers(5), strict=True), counting_loop())


def test_runs_that_read_back_midway_do_not_mix(gpu):
    async def run(model, feeds):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            return await asyncio.gather(*(session.run({"x": x}) for x in feeds))

    nodes = [node("Neg", "x", "n"), node("Less", "n x", "mask"), node("Compress", "n mask")]
    feeds = [X.ravel()[:count] - shift for count in (12, 5) for shift in (0, 9, -9, 1)]
    results = gpu.call(run, make_model(nodes, {"x": feeds[0]}, free=True), feeds)
    for x, outputs in zip(feeds, results, strict=True):
        assert_near(outputs["y"], -x[x > 0])


@pytest.mark.parametrize("wait", [None, 0, 0.3], ids=["before its task starts", "at once", "later"])
def test_cancelling_an_endless_loop_and_a_run_queued_behind_it(gpu, wait):
    async def run(model, wait):
        async with await onnxide.load(model) as session:
            await session.run(trips(1))
            counts = (ENDLESS, ENDLESS, 3)
            running, queued, last = [asyncio.ensure_future(session.run(trips(n))) for n in counts]
            for task in (queued, running):
                if wait is not None:
                    await asyncio.sleep(wait)
                task.cancel()
            assert_near((await asyncio.wait_for(last, 60))["y"], X + 3)
            assert running.cancelled() and queued.cancelled()
            assert session.device._counters()["calls"] == 0

    gpu.call(run, counting_loop(), wait)


def test_closing_ends_an_endless_loop(gpu):
    async def run(model):
        session = await onnxide.load(model)
        running = session.run(trips(ENDLESS))
        await asyncio.sleep(0.3)
        session.close()
        with raises(onnxide.ClosedError):
            await asyncio.wait_for(running, 60)

    gpu.call(run, counting_loop())


@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_stopping_at_every_stage_of_a_load_and_a_first_run(gpu, ending):
    """The first run repacks and frees weights, which must not be left half done."""

    async def run(model, matrix, ending):
        device, x = await onnxide.request_device(), rows(2)

        async def until(task, counter, count):
            target = device._counters()[counter] + count
            while not task.done() and device._counters()[counter] < target:
                await asyncio.sleep(0)

        for count in range(4):
            loading = asyncio.ensure_future(onnxide.load(model, device=device))
            await until(loading, "buffers", count)
            if not loading.cancel():
                loading.result().close()
            session = await onnxide.load(model, device=device)
            running = asyncio.ensure_future(session.run({"x": x}))
            await until(running, "submits", count)
            if ending == "cancel":
                running.cancel()
                assert_near((await session.run({"x": x}))["y"], x @ matrix)
            session.close()
            await asyncio.gather(running, return_exceptions=True)
        for _ in range(200):
            if not device.memory().live:
                return
            await asyncio.sleep(0.05)
        raise AssertionError(device.memory())

    gpu.call(run, *layers(), ending)


async def counts_of_a_warm_run(model, feeds):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        await session.run(feeds)
        before = session.device._counters()
        await session.run(feeds)
        return {name: count - before[name] for name, count in session.device._counters().items()}


def test_a_long_graph_and_a_long_loop_are_cut_into_submits(gpu):
    chain = [node("Softmax", f"x{i}", f"x{i + 1}") for i in range(400)]
    long_graph = make_model(chain, {"x0": X}), {"x0": X}
    for model, feeds in (long_graph, (counting_loop(), trips(400))):
        counts = gpu.call(counts_of_a_warm_run, model, feeds)
        assert counts["dispatches"] >= 400
        assert counts["dispatches"] / counts["submits"] <= 128


@pytest.mark.runtimes("chromium", "node")
def test_one_huge_product_is_cut_into_submits(gpu):
    """Its dispatches are counted and dropped: a software adapter would take an hour over them."""

    async def run(model, feeds):
        device, raw = await watched_device()
        restore = javascript("""(() => {
          const { prototype } = GPUComputePassEncoder;
          const real = prototype.dispatchWorkgroups;
          prototype.dispatchWorkgroups = () => {};
          return () => (prototype.dispatchWorkgroups = real);
        })()""")
        try:
            session = await onnxide.load(model, device=device)
            await session.run(feeds, keep=["y"])
        finally:
            restore()
            raw.destroy()
        return device._counters()

    # A depth of 2**17 under 2048 x 2048 results: 2**40 operations, from small feeds.
    feeds = {"a": np.ones((2048, 1), np.float32), "b": np.ones((1, 2048), np.float32)}
    shapes = {"wide": np.array([2048, 2**17]), "tall": np.array([2**17, 2048])}
    nodes = [node("Expand", "a wide", "l"), node("Expand", "b tall", "r"), node("MatMul", "l r")]
    counts = gpu.call(run, make_model(nodes, feeds, shapes), feeds)
    assert min(counts["dispatches"], counts["submits"]) >= 2


@pytest.mark.runtimes("chromium", "node")
@pytest.mark.parametrize(("delay", "later"), [(0, range(1, 5)), (1500, range(16, 17))])
def test_slices_grow_only_on_a_device_that_shows_its_speed(gpu, delay, later):
    """The dispatches are dropped, and the clock says that the work took `delay` milliseconds."""

    async def run(model, feeds, delay):
        device, raw = await watched_device()
        restore = javascript("""({ queue }, delay) => {
          const { prototype } = GPUComputePassEncoder;
          const [real, done] = [prototype.dispatchWorkgroups, queue.onSubmittedWorkDone];
          let now = 0;
          prototype.dispatchWorkgroups = () => {};
          performance.now = () => now;
          queue.onSubmittedWorkDone = () => done.call(queue).then(() => (now += 2 * delay));
          return () => ((prototype.dispatchWorkgroups = real), delete performance.now);
        }""")(raw, delay)
        counts = []
        try:
            session = await onnxide.load(model, device=device)
            for _ in range(3):
                before = device._counters()["dispatches"]
                await session.run(feeds, keep=["y"])
                counts.append(device._counters()["dispatches"] - before)
        finally:
            restore()
            raw.destroy()
        return counts

    feeds = {"a": np.ones((2048, 1), np.float32), "b": np.ones((1, 2048), np.float32)}
    shapes = {"wide": np.array([2048, 2**15]), "tall": np.array([2**15, 2048])}
    nodes = [node("Expand", "a wide", "l"), node("Expand", "b tall", "r"), node("MatMul", "l r")]
    first, _, last = gpu.call(run, make_model(nodes, feeds, shapes), feeds, delay)
    assert first >= 16 and last in later


@pytest.mark.parametrize("count", [60, pytest.param(3000, marks=pytest.mark.slow)])
def test_queued_runs_take_bounded_memory_and_a_submit_each(gpu, count):
    async def run(model, count):
        device, costs = await onnxide.request_device(), []
        async with await onnxide.load(model, device=device) as session:
            await session.run({"x": X})
            for runs in (count, 10 * count):
                before = device._counters()["submits"]
                results = await asyncio.gather(*[session.run({"x": X + i}) for i in range(runs)])
                assert all((outputs["y"] == -(X + i)).all() for i, outputs in enumerate(results))
                costs.append((device.memory().peak, device._counters()["submits"] - before))
        device.destroy()
        return costs

    (_, few), (memory, many) = gpu.call(run, negation(), count)
    assert memory < 17 << 20  # A staging buffer of 64 KiB for each of 256 runs.
    assert few <= count and many <= 10 * count
