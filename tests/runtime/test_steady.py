"""In a steady loop, the next run's commands are encoded ahead. They must never be stale."""

import pytest

import onnxide
from tests.rig.remote import raises
from tests.runtime.sabotage import fail_once, watched_device
from tests.runtime.samples import assert_near, layers, rows


def test_new_feeds_and_sizes_after_a_steady_loop(gpu):
    async def run(model, matrix):
        async with await onnxide.load(model) as session:
            for seed, count in enumerate([2] * 12 + [3, 2, 40] + [2] * 12 + [1, 2] * 10):
                x = rows(count, seed=seed)
                y = (await session.run({"x": x}, keep=["y"] * (seed % 13 == 12)))["y"]
                assert_near(await y.numpy() if isinstance(y, onnxide.Tensor) else y, x @ matrix)

    gpu.call(run, *layers())


@pytest.mark.runtimes("chromium", "node")
def test_an_error_in_commands_that_were_encoded_ahead(gpu):
    async def run(model, matrix):
        device, raw = await watched_device()
        async with await onnxide.load(model, device=device) as session:
            for _ in range(12):
                await session.run({"x": rows(2)})
            restore = fail_once(raw, "submit")
            with raises(onnxide.DeviceError, "WebGPU reported"):
                for seed in range(2):
                    x = rows(2, seed=seed)
                    assert_near((await session.run({"x": x}))["y"], x @ matrix)
            assert restore()
            assert_near((await session.run({"x": rows(2)}))["y"], rows(2) @ matrix)
        device.destroy()

    gpu.call(run, *layers())
    assert gpu.take_errors()
