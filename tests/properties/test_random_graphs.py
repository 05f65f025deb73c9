"""Random graphs against onnxruntime: one session at several sizes, with poisoned buffers."""

import onnx
import pytest

from onnxide.ir.target import DEFAULT_LIMITS
from tests.properties.graphs import inside_a_loop, sample
from tests.rig.models import assert_close
from tests.rig.remote import device
from tests.rig.seeds import seeds

FEW_BINDINGS = {
    "maxStorageBuffersPerShaderStage": 4,
    "maxComputeWorkgroupsPerDimension": 2,
    "maxComputeInvocationsPerWorkgroup": 64,
}
SMALL_BINDINGS = {"maxStorageBufferBindingSize": 2048}
# Limits, whether to fuse, and the largest tensor in bytes.
SETTINGS = [
    ({}, True, 1 << 17),
    (FEW_BINDINGS, True, 1 << 15),
    (SMALL_BINDINGS, True, 4096),
    ({}, False, 1 << 15),
    ({}, True, 1 << 13),
    (FEW_BINDINGS, False, 1 << 13),
]


async def run_at_each_size(model, all_feeds, limits, fuse):
    import onnxide

    options = {"device": await device(limits), "_debug": {"fuse": fuse, "poison": True}}
    async with await onnxide.load(model, cpu_fallback=False, **options) as session:
        return [await session.run(feeds) for feeds in all_feeds]


@pytest.mark.parametrize("seed", seeds(48))
def test_random_graph(gpu, seed):
    limits, fuse, most_bytes = SETTINGS[seed % len(SETTINGS)]
    drawn = sample(seed, most_bytes)
    if seed % 7 == 6:
        inside_a_loop(drawn)
    print(onnx.printer.to_text(drawn.model), limits, f"{fuse=}")
    print([{name: x.shape for name, x in feeds.items()} for feeds in drawn.all_feeds])
    # The first size again: its routine, after other sizes have had the buffers, must be right too.
    all_feeds, expected = drawn.all_feeds + drawn.all_feeds[:1], drawn.expected + drawn.expected[:1]
    results = gpu.call(run_at_each_size, drawn.model, all_feeds, DEFAULT_LIMITS | limits, fuse)
    assert_close(results, expected, rtol=1e-4, atol=2e-5 * drawn.magnitude)
