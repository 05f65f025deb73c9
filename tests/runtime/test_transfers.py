"""Uploads in pieces, the requests that keep a browser looking for finished work, and its clock."""

import asyncio

import numpy as np
import onnx
import pytest

import onnxide
from tests.rig.models import make_model, node
from tests.runtime.sabotage import javascript, watched_device

NEGATE = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["" : 21]> g (int8[n] x) => (int8[n] y) { y = Neg(x) }'
)


def test_a_feed_of_several_pieces_and_a_ragged_end_arrives_whole(gpu):
    x = np.random.default_rng(0).integers(-127, 128, (2 << 20) + 7, np.int8)
    np.testing.assert_array_equal(gpu.run(NEGATE, {"x": x})["y"], -x)


@pytest.mark.runtimes("chromium")
def test_a_long_wait_takes_few_requests_and_they_end_with_it(gpu):
    async def count(model):
        import asyncio

        device, raw = await watched_device()
        async with await onnxide.load(model, device=device) as session:
            feeds = {"x": np.ones(1 << 15, np.int8)}
            await session.run(feeds)
            requests, restore = javascript("""(gpu) => {
              const { mapAsync } = GPUBuffer.prototype, pop = gpu.popErrorScope.bind(gpu);
              let asked = 0;
              gpu.popErrorScope = () => (asked++, pop());
              GPUBuffer.prototype.mapAsync = async function (...args) {
                await mapAsync.apply(this, args);
                await new Promise((resolve) => setTimeout(resolve, 1000));
              };
              return [() => asked, () => (GPUBuffer.prototype.mapAsync = mapAsync)];
            }""")(raw)
            try:
                await session.run(feeds)
            finally:
                restore()
            during = requests()
            await asyncio.sleep(0.2)
            return during, requests()

    during, later = gpu.call(count, NEGATE.SerializeToString())
    assert 10 <= during == later < 500


@pytest.mark.runtimes("chromium", "node")
def test_a_profile_under_a_coarse_clock_is_a_mean(gpu):
    async def profile(model):
        device, raw = await watched_device()
        async with await onnxide.load(model, device=device) as session:
            # Every other run meets a tick.
            restore = javascript("""(gpu) => {
              const { resolveQuerySet } = GPUCommandEncoder.prototype;
              const create = gpu.createBuffer.bind(gpu);
              gpu.createBuffer = ({ size, usage }) =>
                create({ size, usage: usage | GPUBufferUsage.COPY_DST });
              let runs = 0;
              GPUCommandEncoder.prototype.resolveQuerySet = (set, first, count, buffer) =>
                gpu.queue.writeBuffer(buffer, 0, BigInt64Array.of(0n, runs++ % 2 ? 65536n : 0n));
              return () => (GPUCommandEncoder.prototype.resolveQuerySet = resolveQuerySet);
            }""")(raw)
            try:
                return (await session.profile({"x": np.ones(1 << 15, np.int8)})).milliseconds
            finally:
                restore()

    assert gpu.call(profile, NEGATE.SerializeToString()) == pytest.approx(0.033, abs=0.012)


def test_each_run_gets_its_own_large_feed(gpu):
    """One at a time, the buffers are ready again. Queued runs find some of them still in use."""

    async def wrong_runs(model, size):
        feeds = [np.arange(size, dtype=np.int32) * (i + 1) for i in range(7)]
        async with await onnxide.load(model) as session:
            results = [await session.run({"x": x}) for x in feeds[:4]]
            results += await asyncio.gather(*(session.run({"x": x}) for x in feeds[4:]))
        return [i for i, x in enumerate(feeds) if not np.array_equal(results[i]["y"], -x)]

    size = (2 << 18) + 5
    model = make_model(node("Neg", "x"), {"x": np.zeros(size, np.int32)})
    assert gpu.call(wrong_runs, model, size) == []
