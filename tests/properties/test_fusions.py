"""Networks that are built to fuse: fused and not, against onnxruntime, on the kernels for GPUs.

Set ONNXIDE_SEEDS to a range such as 100:2000 for a longer hunt.
"""

import os

import numpy as np
import onnx
import pytest

import onnxide
from onnxide.ir.context import Options
from onnxide.ir.target import DEFAULT_LIMITS, Target
from tests.properties.fusions import sample
from tests.rig.models import assert_close, oracle
from tests.rig.remote import device
from tests.shaders.record import rehearse

LIMITS = [{}, {"maxStorageBuffersPerShaderStage": 4}, {}, {"maxStorageBufferBindingSize": 32768}]
EAGER = {
    "winograd_channels": 1,
    "winograd_tiles": 1,
    "winograd_work": 0,
    "small_plane": 64,
    "wide_stores": 1,
}
"""Takes the kernels for large tensors on small ones."""


def seeds(usual):
    return range(*map(int, os.environ.get("ONNXIDE_SEEDS", usual).split(":")))


async def fused_and_not(model, all_feeds, limits, tuning):
    found = []
    for fuse in (True, False):
        debug = {"fuse": fuse, "poison": True, "tuning": tuning}
        options = {"device": await device(limits), "cpu_fallback": False, "_debug": debug}
        async with await onnxide.load(model, **options) as session:
            found.append([await session.run(feeds) for feeds in all_feeds])
    return found


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize("seed", seeds("0:3"))
def test_a_fused_network_gives_what_its_nodes_give(gpu, kernels, seed):
    (model, all_feeds), limits = sample(seed), DEFAULT_LIMITS | LIMITS[seed % 4]
    print(onnx.printer.to_text(model.graph).rpartition(">")[2], limits)
    expected = [oracle(model, feeds) for feeds in all_feeds]
    peak = max(np.abs(y).max() for run in expected for y in run.values())
    fused, apart = gpu.call(fused_and_not, model, all_feeds, limits, EAGER if seed % 5 < 3 else {})
    for actual, wanted in ((fused, expected), (apart, expected), (fused, apart)):
        assert_close(actual, wanted, rtol=1e-4, atol=5e-5 * max(peak, 1))


@pytest.mark.parametrize("seed", seeds("0:60"))
def test_a_fused_network_compiles(seed):
    """This needs no GPU, so it can try many more."""
    model, all_feeds = sample(seed)
    options = Options(Target.of(DEFAULT_LIMITS | LIMITS[seed % 4]), cpu_fallback=False)
    (segment,) = rehearse(model.SerializeToString(), all_feeds[0], options, defer=True)
    steps = [step for step in segment["main"]["steps"] if "shader" in step]
    assert 0 < max(len(step["bindings"]) for step in steps) <= options.target.bindings
