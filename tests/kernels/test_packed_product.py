"""4-bit weights times rows that are rounded to bytes, where `accuracy_level` allows that."""

import numpy as np
import pytest

import onnxide
from onnxide.ir.tuning import TUNINGS
from tests.operators.test_nbits import product
from tests.rig.models import assert_close, make_model, node, oracle, random_array

pytestmark = pytest.mark.parametrize("kernels", ["gpu"], indirect=True)

TILES = sorted({tuple(tile) for tuning in TUNINGS.values() for tile, _ in tuning.packed_tiles})
ROWS, K, N = 70, 2304, 132


async def run(model, feeds, tile=None, features=None, **options):
    from onnxide.ir.tuning import Tile

    tuning = {"packed_tiles": ((Tile(*tile), 0),)} if tile else {}
    device = await onnxide.request_device(features=features)
    async with await onnxide.load(
        model, device=device, _debug={"tuning": tuning}, **options
    ) as session:
        found = await session.run(feeds), "dot4I8Packed" in "".join(session.shaders())
    device.destroy()
    return found


def models(level=4, **form):
    """At that level, and with exact activations."""
    exact, constants = product(K, N, **form)
    sizes = {each.name: each.i for each in exact.attribute} | {"accuracy_level": level}
    coarse = node("MatMulNBits", list(exact.input), domain="com.microsoft", **sizes)
    feeds = {"a": random_array((ROWS, K))}
    return *(make_model(step, feeds, constants) for step in (coarse, exact)), feeds


def in_steps(a):
    """`a` on the levels that rounding keeps as they are: each block's largest is 127 steps."""
    blocks = a.reshape(-1, 32)
    step = np.abs(blocks).max(1, keepdims=True) / 127
    return (np.rint(blocks / step) * step).reshape(a.shape)


@pytest.mark.parametrize(
    "tile", [TILES[1], *(pytest.param(tile, marks=pytest.mark.slow) for tile in TILES)], ids=str
)
def test_each_tile_is_exact_on_rounded_rows(gpu, kernels, tile):
    coarse, exact, feeds = models(zeros="packed", block=64, bias=True)
    outputs, packed = gpu.call(run, coarse, {"a": in_steps(feeds["a"])}, tile)
    assert packed
    assert_close(outputs, oracle(exact, {"a": in_steps(feeds["a"])}), atol=1e-4)


def test_rows_round_to_the_nearest_level_and_keep_a_nan(gpu, kernels):
    coarse, exact, feeds = models()
    feeds["a"][3, 40] = np.nan
    outputs, _ = gpu.call(run, coarse, feeds)
    expected = oracle(exact, {"a": in_steps(feeds["a"])})["y"]
    # A value halfway between two levels may take either.
    assert_close(outputs["y"], expected, atol=5e-3)
    assert np.isnan(outputs["y"]).any(1).tolist() == [row == 3 for row in range(ROWS)]


@pytest.mark.parametrize(
    ("level", "options"), [(4, {"precision": "float32"}), (4, {"features": []}), (2, {})], ids=str
)
def test_otherwise_rows_are_not_rounded(gpu, kernels, level, options):
    async def call(model, feeds, options):
        return await run(model, feeds, **options)

    coarse, exact, feeds = models(level)
    outputs, packed = gpu.call(call, coarse, feeds, options)
    assert not packed
    assert_close(outputs, oracle(exact, feeds), atol=1e-4)
