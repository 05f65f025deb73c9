"""A WebGPU error always raises, never gives stale output, and leaves the session usable."""

import asyncio
import itertools

import pytest

import onnxide
from tests.rig.remote import raises
from tests.runtime.sabotage import fail_once, watched_device
from tests.runtime.samples import X, assert_near, counting_loop, layers, negation, rows, trips

pytestmark = pytest.mark.runtimes("chromium", "node")

ERRORS = {
    "allocation": (onnxide.LimitError, "out of memory"),
    "binding": (onnxide.DeviceError, "WebGPU reported"),
    "submit": (onnxide.DeviceError, "WebGPU reported"),
}


@pytest.mark.parametrize("kind", ERRORS)
def test_each_call_of_a_load_and_its_runs_fails_in_turn(gpu, kind):
    async def run(model, matrix, kind):
        device, raw = await watched_device()
        for skip in itertools.count():
            restore, failures, session = fail_once(raw, kind, skip), [], None
            # A cold run, one that grows its buffers, and a warm one.
            for x in (rows(2), rows(9, seed=1), rows(9, seed=2), rows(9, seed=3)):
                try:
                    session = session or await onnxide.load(model, device=device)
                    assert_near((await session.run({"x": x}))["y"], x @ matrix)
                except onnxide.Error as error:
                    failures.append(error)
            happened = restore()
            assert len(failures) == happened, f"call {skip}: {failures}"
            assert_near((await session.run({"x": x}))["y"], x @ matrix)
            session.close()
            assert device.memory().live == 0, f"call {skip}"
            if not happened:
                return skip
            with raises(*ERRORS[kind]):
                raise failures[0]

    assert gpu.call(run, *layers(), kind) >= 3
    assert gpu.take_errors()


def test_a_shader_that_does_not_compile(gpu):
    async def run(model, matrix):
        for skip in (0, 1):
            device, raw = await watched_device()
            async with await onnxide.load(model, device=device) as session:
                restore = fail_once(raw, "shader", skip)
                with raises(onnxide.DeviceError, "(?s)did not compile.*injected.*@compute"):
                    await session.run({"x": rows(2)})
                restore()
                assert_near((await session.run({"x": rows(2)}))["y"], rows(2) @ matrix)
            device.destroy()

    gpu.call(run, *layers())
    assert gpu.take_errors()


def test_an_error_that_another_session_hears_first(gpu):
    """The loop's iterations are lost with a submit whose error the other session's run collects."""

    async def run(looping, other):
        device, raw = await watched_device()
        first, second = [await onnxide.load(model, device=device) for model in (looping, other)]
        await asyncio.gather(first.run(trips(2)), second.run({"x": X}))
        for skip in range(4):
            restore = fail_once(raw, "submit", skip)
            runs = [first.run(trips(200)), second.run({"x": X + skip})]
            results = await asyncio.gather(*runs, return_exceptions=True)
            assert restore()
            assert any(isinstance(result, onnxide.DeviceError) for result in results)
            for result, expected in zip(results, (X + 200, -X - skip), strict=True):
                if not isinstance(result, onnxide.DeviceError):
                    assert_near(result["y"], expected)
        assert_near((await first.run(trips(200)))["y"], X + 200)
        device.destroy()

    gpu.call(run, counting_loop(), negation())
    assert gpu.take_errors()
