"""Losing the device: pending runs raise one error, nothing hangs, and what can recover does."""

import asyncio

import onnx
import pytest

import onnxide
from tests.rig.remote import raises
from tests.runtime.sabotage import javascript, watched_default_device, watched_device
from tests.runtime.samples import X, assert_near, counting_loop, layers, negation, rows, trips


async def assert_all_lost(pending):
    results = await asyncio.wait_for(asyncio.gather(*pending, return_exceptions=True), 60)
    assert {type(result) for result in results} == {onnxide.DeviceLostError}, results


def test_before_a_run(gpu):
    async def run(model):
        device = await onnxide.request_device()
        cold, warm = [await onnxide.load(model, device=device) for _ in range(2)]
        kept = (await warm.run({"x": X}, keep=["y"]))["y"]
        device.destroy()
        assert device.lost and device.memory().live == 0
        loading = onnxide.load(model, device=device)
        await assert_all_lost([cold.run({"x": X}), warm.run({"x": X}), kept.numpy(), loading])
        async with await onnxide.load(model) as elsewhere:
            await assert_all_lost([elsewhere.run({"x": kept})])
        for each in (cold, warm, kept):
            each.close()

    gpu.call(run, negation())


@pytest.mark.runtimes("chromium", "node")
@pytest.mark.parametrize("warm", [False, True], ids=["compiling", "looping"])
def test_during_a_run_and_unannounced(gpu, warm):
    async def run(model, warm):
        device, raw = await watched_device()
        async with await onnxide.load(model, device=device) as session:
            if warm:
                await session.run(trips(1))
            pending = [session.run(trips(count)) for count in (2**50, 1, 2)]
            await asyncio.sleep(0.2 * warm)
            # Only `lost` tells of this, as when a driver resets.
            javascript("(gpu) => GPUDevice.prototype.destroy.call(gpu)")(raw)
            await assert_all_lost(pending)

    gpu.call(run, counting_loop(), warm)


@pytest.mark.runtimes("chromium", "node")
def test_a_run_that_reads_nothing_back_hears_of_it_too(gpu):
    async def run(model):
        device, raw = await watched_device()
        async with await onnxide.load(model, device=device) as session:
            await session.run({"x": X}, keep=["y"])
            javascript("(gpu) => GPUDevice.prototype.destroy.call(gpu)")(raw)
            await assert_all_lost([session.run({"x": X}, keep=["y"])])

    gpu.call(run, negation())


def test_the_next_load_gets_a_fresh_device(gpu):
    async def run(model):
        async with await onnxide.load(model) as old:
            old.device.destroy()
        async with await onnxide.load(model) as new:
            assert new.device is not old.device
            assert_near((await new.run({"x": X}))["y"], -X)

    gpu.call(run, negation().SerializeToString())


def test_a_session_on_the_default_device_recovers(gpu, tmp_path):
    async def run(url, matrix):
        x = rows(2)
        sessions = [await onnxide.load(url) for _ in range(2)]
        for _ in range(2):
            for outputs in await asyncio.gather(*(each.run({"x": x}) for each in sessions * 2)):
                assert_near(outputs["y"], x @ matrix)
            assert sessions[0].device is sessions[1].device
            assert {each.place for each in sessions[0].placement()} == {"gpu"}
            sessions[0].device.destroy()
        abandoned = asyncio.ensure_future(sessions[0].run({"x": x}))
        await asyncio.sleep(0)
        abandoned.cancel()
        assert_near((await sessions[0].run({"x": x}))["y"], x @ matrix)
        for session in sessions:
            session.close()

    model, matrix = layers()
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    gpu.call(run, gpu.url(tmp_path / "model.onnx"), matrix)


@pytest.mark.runtimes("chromium", "node")
def test_a_run_called_just_after_the_loss_recovers_and_one_just_before_raises(gpu, tmp_path):
    async def run(url):
        raw = await watched_default_device(url)
        async with await onnxide.load(url) as session:
            before = session.run({"x": X})
            raw.destroy()
            after = session.run({"x": X})
            await assert_all_lost([before])
            assert_near((await after)["y"], -X)

    onnx.save(negation(), tmp_path / "model.onnx")
    gpu.call(run, gpu.url(tmp_path / "model.onnx"))


def test_a_recovery_that_fails_is_tried_again(gpu):
    async def run(content, other):
        import tempfile
        from pathlib import Path

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            path.write_bytes(content)
            async with await onnxide.load(path) as session:
                session.device.destroy()
                path.unlink()
                with raises(onnxide.DeviceLostError, "reloading the model failed.*not found"):
                    await session.run({"x": X})
                path.write_bytes(other)
                with raises(onnxide.DeviceLostError, "other inputs or outputs"):
                    await session.run({"x": X})
                path.write_bytes(content)
                assert_near((await session.run({"x": X}))["y"], -X)

    gpu.call(run, negation().SerializeToString(), counting_loop().SerializeToString())
