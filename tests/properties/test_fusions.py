"""Networks that are built to fuse: fused and not, against onnxruntime, on the kernels for GPUs."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import onnxide
from onnxide.ir.context import Options
from onnxide.ir.target import DEFAULT_LIMITS, Target
from onnxide.ir.tuning import Block, Tile, Tuning
from onnxide.passes.rules import RULES
from tests.properties.fusions import sample
from tests.rig.models import assert_close, oracle
from tests.rig.remote import device
from tests.rig.seeds import seeds
from tests.shaders.record import rehearse

LIMITS = [{}, {"maxStorageBuffersPerShaderStage": 4}, {}, {"maxStorageBufferBindingSize": 32768}]
EAGER = {
    "winograd_channels": 1,
    "winograd_tiles": 1,
    "winograd_work": 0,
    "winograd_bytes": 1 << 14,
    "small_plane": 64,
    "wide_stores": 1,
}
"""Takes the kernels for large tensors on small ones."""
TUNINGS = [
    EAGER,
    EAGER | {"attention_blocks": (Block(4, 4, 8, 2, loads=2),)},
    EAGER | {"row_teams": False},
    {},
    {},
]
"""The second stages every head in parts, and the third leaves few rows to the tiles."""
SMALL_TILES = {
    "product_tiles": ((Tile(8, 8, 8, 4, 4), 0),),
    "packed_tiles": ((Tile(16, 16, 32, 4, 4), 0),),
}
"""What fuses does not depend on the tile, and a software adapter compiles these far sooner."""


def settings(seed):
    return DEFAULT_LIMITS | LIMITS[seed % len(LIMITS)], TUNINGS[seed % len(TUNINGS)]


async def fused_and_not(model, all_feeds, limits, tuning):
    found = []
    for fuse in (True, False):
        debug = {"fuse": fuse, "poison": True, "tuning": tuning}
        options = {"device": await device(limits), "cpu_fallback": False, "_debug": debug}
        async with await onnxide.load(model, **options) as session:
            found.append([await session.run(feeds) for feeds in all_feeds])
    return found


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize("seed", seeds(3))
def test_a_fused_network_gives_what_its_nodes_give(gpu, kernels, seed):
    (model, all_feeds, tolerance), (limits, tuning) = sample(seed), settings(seed)
    print(onnx.printer.to_text(model.graph).rpartition(">")[2], limits, tuning)
    expected = [oracle(model, feeds) for feeds in all_feeds]
    peak = max(np.abs(y).max() for run in expected for y in run.values())
    fused, apart = gpu.call(fused_and_not, model, all_feeds, limits, tuning | SMALL_TILES)
    for actual, wanted in ((fused, expected), (apart, expected), (fused, apart)):
        assert_close(actual, wanted, rtol=tolerance, atol=tolerance / 2 * max(peak, 1))


def compiled(seed):
    """The dispatches of a first run, and what the rules said. This needs no GPU."""
    (model, all_feeds, _), (limits, tuning) = sample(seed), settings(seed)
    target = Target.of(limits, ["packed_4x8_integer_dot_product"])
    options = Options(replace(target, tuning=Tuning(**tuning)), cpu_fallback=False)
    rehearsal = rehearse(model.SerializeToString(), all_feeds[0], options, defer=True)
    (segment,), (placements,) = rehearsal.segments, rehearsal.compiler.placements.values()
    steps = [step for step in segment["main"]["steps"] if "shader" in step]
    assert 0 < max(len(step["bindings"]) for step in steps) <= target.bindings
    return steps, {verdict for row in placements for verdict in row.rewrites}


@pytest.mark.parametrize("seed", seeds(1))
def test_a_fused_network_compiles(seed):
    compiled(seed)


def test_the_networks_meet_every_rule_and_their_kernels():
    steps, verdicts = zip(*map(compiled, range(80)), strict=True)
    applied = {f"{rule.function.__name__} applied" for rules in RULES.values() for rule in rules}
    assert applied <= set().union(*verdicts)
    labels = {step["label"] for each in steps for step in each}
    assert {"separable", "nbits_packed", "plane_slices", "concat", "attention_decode"} <= labels
