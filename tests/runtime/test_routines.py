"""A run like an earlier one skips most checks. It must behave just as a first one would."""

import asyncio
import contextvars
import gc

import numpy as np
import pytest

import onnxide
from onnxide.runtime import bridge
from tests.rig.models import make_model, node, random_array
from tests.rig.remote import raises
from tests.runtime.sabotage import fail_once, javascript, watched_device
from tests.runtime.samples import X, assert_near, layers, negation, rows
from tests.runtime.test_javascript import run_script

pytestmark = pytest.mark.runtimes("chromium", "node")


def full_runs(session):
    """Gives a list that grows with each run that takes the usual way."""
    start, found = session._start, []
    session._start = lambda *arguments: found.append(arguments) or start(*arguments)
    return found


def two_by_two():
    nodes = [node("Sub", "a b", "difference"), node("Less", "a b", "less")]
    return make_model(nodes, {"a": X, "b": X}, free={"a": ["rows", 4], "b": ["rows", 4]})


def test_each_form_takes_the_usual_way_once(gpu):
    async def run(model):
        async with await onnxide.load(model) as session:
            found = full_runs(session)
            for seed in range(24):
                a, b = random_array((2, 2 + seed % 3, 4), seed=seed)
                feeds = {"a": a, "b": b} if seed % 2 else {"b": b, "a": a}
                outputs = await session.run(feeds, keep=["difference"] * (seed % 4 > 1))
                assert list(outputs) == ["difference", "less"]
                difference = outputs["difference"]
                assert_near(await difference.numpy() if seed % 4 > 1 else difference, a - b)
                assert outputs["less"].dtype == bool and (outputs["less"] == (a < b)).all()
            return len(found)

    assert gpu.call(run, two_by_two()) == 12


def test_a_routine_poisons_its_buffers_too(gpu):
    async def run(model):
        device, raw = await watched_device()
        count = javascript("""({ queue }) => {
          const real = queue.writeBuffer.bind(queue);
          let poisoned = 0;
          queue.writeBuffer = (buffer, offset, data, start, size) => {
            poisoned += new Uint8Array(data, start, 1)[0] === 255;
            real(buffer, offset, data, start, size);
          };
          return () => poisoned;
        }""")(raw)
        async with await onnxide.load(model, device=device, _debug={"poison": True}) as session:
            found, counts = full_runs(session), []
            for _ in range(2):
                assert_near((await session.run({"x": X}))["y"], -X)
                counts.append(count())
        raw.destroy()
        return len(found), counts

    assert gpu.call(run, negation()) == (1, [2, 4])


def test_queued_runs_on_kept_and_host_feeds(gpu):
    async def run(model):
        async with await onnxide.load(model) as session:
            kept = (await session.run({"a": X, "b": 0 * X}, keep=["difference"]))["difference"]
            options = {"outputs": ("difference",), "keep": ("difference",)}
            b = X.copy()
            await session.run({"a": kept, "b": b}, **options)
            found = full_runs(session)
            waits = []
            for i in range(70):
                b.fill(i)
                waits.append(session.run({"a": kept, "b": b}, **options))
            kept.close()
            for i, outputs in enumerate(await asyncio.gather(*waits)):
                assert_near(await outputs["difference"].numpy(), X - i)
            assert not found
            with raises(onnxide.ClosedError, "input 'a'"):
                await session.run({"a": kept, "b": b}, **options)

    gpu.call(run, two_by_two())


def test_bursts_of_runs_allocate_nothing_after_the_first(gpu):
    async def run(model):
        async with await onnxide.load(model) as session:
            counts = []
            for _ in range(4):
                await asyncio.gather(*[session.run({"x": X}) for _ in range(30)])
                counts.append(session.device._counters()["buffers"])
            return counts

    counts = gpu.call(run, negation())
    assert counts[1] == counts[3]


def test_feeds_that_only_look_alike(gpu):
    async def run(model):
        device = await onnxide.request_device()
        async with await onnxide.load(model) as session:
            square = random_array((4, 4))
            for x in (square, square, square.T, square[::-1], square.astype(">f4")):
                assert_near((await session.run({"x": x}))["y"], -x)
            with raises(onnxide.InputError, "expects float32"):
                await session.run({"x": square.view(np.int32)})
            with raises(onnxide.InputError, "list of names"):
                await session.run({"x": square}, keep=[["y"]])
            await session.run({"x": (await session.run({"x": square}, keep=["y"]))["y"]})
            async with await onnxide.load(model, device=device) as other:
                foreign = (await other.run({"x": square}, keep=["y"]))["y"]
            with raises(onnxide.InputError, "another device"):
                await session.run({"x": foreign})

    gpu.call(run, negation())


def test_what_data_or_chance_decides_is_decided_again(gpu):
    async def run(reshaping, drawing):
        async with await onnxide.load(reshaping) as session:
            for shape in ([2, 6], [2, 6], [4, 3]):
                y = (await session.run({"x": X, "shape": np.array(shape, np.int64)}))["y"]
                assert_near(y, -X.reshape(shape))
        async with await onnxide.load(drawing) as session:
            return len({(await session.run({"x": X}))["y"].tobytes() for _ in range(4)})

    nodes = [node("Reshape", "x shape", "r"), node("Neg", "r")]
    reshaping = make_model(nodes, {"x": X, "shape": np.array([2, 6])})
    assert gpu.call(run, reshaping, make_model(node("RandomNormalLike", "x"), {"x": X})) == 4


def test_a_fault_is_reported_to_its_own_run(gpu):
    async def run(model):
        async with await onnxide.load(model) as session:
            await session.run({"i": np.array([0], np.int64)})
            found = full_runs(session)
            waits = [session.run({"i": np.array([i], np.int64)}) for i in (1, 7, 2)]
            first, failed, last = await asyncio.gather(*waits, return_exceptions=True)
            assert not found
            assert isinstance(failed, onnxide.InputError) and "Gather" in str(failed)
            assert_near(np.concatenate([first["y"], last["y"]]), X[1:])

    gpu.call(run, make_model(node("Gather", "table i"), {"i": np.array([0])}, {"table": X}))


@pytest.mark.parametrize("kind", ["allocation", "submit"])
def test_a_failure_of_webgpu_and_the_runs_after_it(gpu, kind):
    async def run(model, matrix, kind):
        device, raw = await watched_device()
        async with await onnxide.load(model, device=device) as session:
            held = [await session.run({"x": rows(2)}, keep=["y"]) for _ in range(2)]
            restore = fail_once(raw, kind)
            with raises(onnxide.Error, "injected|WebGPU reported"):
                await session.run({"x": rows(2)}, keep=["y"])
            assert restore()
            for _ in range(3):
                held.append(await session.run({"x": rows(2)}, keep=["y"]))
            for outputs in held:
                assert_near(await outputs["y"].numpy(), rows(2) @ matrix)
        device.destroy()

    gpu.call(run, *layers(), kind)
    gpu.take_errors()


@pytest.mark.parametrize("ending", ["cancel", "cancel while waiting", "close", "destroy", "forget"])
def test_a_run_that_ends_early_leaves_nothing_behind(gpu, ending):
    async def run(model, ending):
        device = await onnxide.request_device()
        session = await onnxide.load(model, device=device)
        await session.run({"x": X}, keep=["y"])
        wait = session.run({"x": X}, keep=["y"])
        if ending == "cancel":
            wait = asyncio.ensure_future(wait)
            wait.cancel()
            with raises(asyncio.CancelledError):
                await wait
        elif ending == "cancel while waiting":
            asyncio.current_task().cancel()
            with raises(asyncio.CancelledError):
                await wait
            asyncio.current_task().uncancel()
        elif ending != "forget":
            session.close() if ending == "close" else device.destroy()
            with raises(onnxide.ClosedError if ending == "close" else onnxide.DeviceLostError):
                await wait
        del wait, session
        for _ in range(200):
            gc.collect()
            await asyncio.sleep(0.02)
            if not device.memory().live and not bridge.calls.pending:
                return
        raise AssertionError(device.memory())

    gpu.call(run, negation(), ending)


def test_a_resumed_task_keeps_its_context_and_can_block(gpu):
    async def run(model):
        from pyodide.ffi import run_sync

        name = contextvars.ContextVar("name")

        async def worker(own):
            name.set(own)
            task = asyncio.current_task()
            for _ in range(4):
                await session.run({"x": X})
                assert name.get() == own and asyncio.current_task() is task
                assert_near(run_sync(session.run({"x": X + own}))["y"], -X - own)

        async with await onnxide.load(model) as session:
            await asyncio.gather(*map(worker, range(3)))

    gpu.call(run, negation())


def test_results_survive_the_growth_of_pythons_memory(gpu):
    async def run(model):
        import pyodide_js

        async with await onnxide.load(model) as session:
            await session.run({"x": X})
            wait, before = session.run({"x": X + 1}), pyodide_js._module.HEAP8.length
            ballast = []
            while pyodide_js._module.HEAP8.length == before:
                ballast.append(np.empty(1 << 24, np.uint8))
            assert_near((await wait)["y"], -X - 1)
            assert_near((await session.run({"x": X + 2}))["y"], -X - 2)

    gpu.call(run, negation())


def test_from_javascript(gpu):
    source = """async (session, outcome) => {
      const feed = (value) =>
        ({ type: "float32", dims: [1, 4], data: new Float32Array(4).fill(value) });
      const first = await session.run({ x: feed(1) });
      first.y.dims[1] = 99;
      const { y } = await session.run({ x: feed(2) });
      y.dims[0] = 99;
      const x = feed(3);
      const snapshot = session.run({ x });
      x.data.fill(0);
      const controller = new AbortController();
      const stopped = outcome(session.run({ x }, { signal: controller.signal }));
      controller.abort();
      let kept = feed(4);
      for (let i = 0; i < 4; i++) kept = (await session.run({ x: kept }, { keep: ["y"] })).y;
      const late = outcome(session.run({ x }, { signal: controller.signal }));
      const fed = outcome(session.run({ x: kept }));
      const outcomes = await Promise.all([outcome(snapshot), stopped, late, fed]);
      return [y.data[0], (await snapshot).y.dims, ...outcomes];
    }"""
    assert gpu.call(run_script, source, negation()) == [-2, [1, 4], -3, *["cancelled"] * 2, -4]
