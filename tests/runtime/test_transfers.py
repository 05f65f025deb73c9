"""Uploads in pieces, and the requests that keep a browser looking for finished work."""

import numpy as np
import onnx
import pytest

import onnxide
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
              const { mapAsync } = GPUBuffer.prototype, submit = gpu.queue.submit.bind(gpu.queue);
              let empty = 0;
              gpu.queue.submit = (buffers) => ((empty += !buffers.length), submit(buffers));
              GPUBuffer.prototype.mapAsync = async function (...args) {
                await mapAsync.apply(this, args);
                await new Promise((resolve) => setTimeout(resolve, 1000));
              };
              return [() => empty, () => (GPUBuffer.prototype.mapAsync = mapAsync)];
            }""")(raw)
            try:
                await session.run(feeds)
            finally:
                restore()
            during = requests()
            await asyncio.sleep(0.2)
            return during, requests()

    during, later = gpu.call(count, NEGATE.SerializeToString())
    assert 1 <= during == later < 500
