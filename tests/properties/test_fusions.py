"""Networks that are built to fuse: fused and not, against onnxruntime, on the kernels for GPUs."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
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
    "unpacking_tiles": (),
    "packed_tiles": ((Tile(16, 16, 32, 4, 4), 0),),
}
"""What fuses does not depend on the tile, and a software adapter compiles these far sooner."""


def settings(seed):
    return DEFAULT_LIMITS | LIMITS[seed % len(LIMITS)], TUNINGS[seed % len(TUNINGS)]


async def run_at_each_size(model, all_feeds, limits, tuning, fuse):
    debug = {"fuse": fuse, "poison": True, "tuning": tuning}
    options = {"device": await device(limits), "cpu_fallback": False, "_debug": debug}
    async with await onnxide.load(model, **options) as session:
        return [await session.run(feeds) for feeds in all_feeds]


def optimised(model, path):
    """As onnxruntime saves it, with operators of its own."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # It would change values.
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return onnx.load(path)


@contextmanager
def unless_too_large():
    try:
        yield
    except onnxide.LimitError as error:
        if "bindings of 32768 bytes" not in str(error):
            raise
        pytest.skip("a few networks in a thousand are too large for such a device")


def assert_same(actual, expected, tolerance):
    """Each output within `tolerance` of its largest value."""
    for run, wanted in zip(actual, expected, strict=True):
        assert list(run) == list(wanted)
        for name, y in wanted.items():
            atol = tolerance * max(np.abs(y).max(), 1)
            assert_close(run[name], y.astype(run[name].dtype), rtol=0, atol=atol, name=name)


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize("seed", seeds(3))
def test_a_fused_network_gives_what_its_nodes_give(gpu, kernels, seed, tmp_path):
    """Compiling takes nearly all the time. So a network runs at many sizes, and few run unfused."""
    (model, all_feeds, tolerance), (limits, tuning) = sample(seed), settings(seed)
    if seed % 7 == 3:
        model = optimised(model, tmp_path / "model.onnx")
    print(onnx.printer.to_text(model.graph).rpartition(">")[2], limits, tuning)
    wide = sample(seed, widened=True)
    expected = [oracle(wide.model, feeds) for feeds in wide.all_feeds]

    def run(fuse):
        with unless_too_large():
            return gpu.call(run_at_each_size, model, all_feeds, limits, tuning | SMALL_TILES, fuse)

    fused = run(fuse=True)
    assert_same(fused, expected, tolerance)
    for output in model.graph.output:
        found = onnx.helper.np_dtype_to_tensor_dtype(fused[0][output.name].dtype)
        assert output.type.tensor_type.elem_type in (found, onnx.TensorProto.UNDEFINED)
    if seed % 11 == 0:
        apart = run(fuse=False)
        assert_same(apart, expected, tolerance)
        assert_same(fused, apart, tolerance)


def compiled(seed):
    """The dispatches of a first run, and what the rules said. This needs no GPU."""
    (model, all_feeds, _), (limits, tuning) = sample(seed), settings(seed)
    target = Target.of(limits, ["packed_4x8_integer_dot_product"])
    options = Options(replace(target, tuning=Tuning(**tuning)), cpu_fallback=False)
    feeds = max(all_feeds, key=lambda feeds: feeds["x"].size) if seed % 2 else all_feeds[0]
    rehearsal = rehearse(model.SerializeToString(), feeds, options, defer=True)
    (segment,), (placements,) = rehearsal.segments, rehearsal.compiler.placements.values()
    steps = [step for step in segment["main"]["steps"] if "shader" in step]
    assert 0 < max(len(step["bindings"]) for step in steps) <= target.bindings
    return steps, {verdict for row in placements for verdict in row.rewrites}


@pytest.mark.parametrize("seed", seeds(1))
def test_a_fused_network_compiles(seed):
    with unless_too_large():
        compiled(seed)


def test_the_networks_meet_every_rule_and_their_kernels():
    steps, verdicts = zip(*map(compiled, range(80)), strict=True)
    applied = {f"{rule.function.__name__} applied" for rules in RULES.values() for rule in rules}
    assert applied <= set().union(*verdicts)
    labels = {step["label"] for each in steps for step in each}
    assert {"separable", "nbits_packed", "plane_slices", "concat", "attention_decode"} <= labels
