"""Many rows times 4-bit weights in packed 8-bit dot products, where the model allows that."""

from __future__ import annotations

from collections.abc import Iterator

from onnxide import dtypes
from onnxide.codegen.dispatch import Kernel, Output, each, vector
from onnxide.ir.context import target
from onnxide.ir.nodes import Tensor, intern
from onnxide.ir.primitives import BlockWeights
from onnxide.ir.symbolic import Size
from onnxide.ir.tuning import Tile
from onnxide.ir.views import reinterpret
from onnxide.kernels.matmul.tiles import Problem, Variant, fills, tile_count

_BLOCK = 32
"""The values of a row that share a scale. They are two vectors of four words."""


def packed_variants(a: Tensor, weights: BlockWeights, when: Size) -> Iterator[Variant]:
    """The kernels for `a`, which is [1, rows, K], for `when` no other has been chosen."""
    n, k, zeros = weights.n, weights.k, weights.zeros
    suits = weights.bits == 4 and weights.block_size % _BLOCK == k % _BLOCK == n % 4 == 0
    if when == 0 or not suits or (zeros is not None and not zeros.dtype.is_integer):
        return
    table = [(tile, least) for tile, least in target().tuning.packed_tiles if _fits(tile, k)]
    if not table or not target().packs_dots:
        return
    problem = Problem(1, a.shape[1], n, k)
    codes, steps = intern((_rounding, a, when), _rounding, a, when).results
    params = {
        "a": None,
        "b": None,
        "codes": vector(codes),
        "steps": steps,
        "words": vector(reinterpret(weights.packed, dtypes.UINT32, (n, weights.padded // 8))),
        "zeros": zeros,
        "fused": target().tuning.fused_multiply_add,
    }
    for tile, least in table:
        is_last = not least or tile is table[-1][0]
        enough = 1 if is_last else fills(problem, tile.rows, tile.columns, least)
        tiles = tile_count(problem, tile.rows, tile.columns)
        own = params | {"tile": tile}
        yield Variant("quant/nbits_packed.wgsl", tile.threads, tiles, tile.depth, own, enough)


def _fits(tile: Tile, k: int) -> bool:
    staged = tile.depth // _BLOCK * (tile.rows + tile.columns + 5) * (_BLOCK + 4)
    return (
        k % tile.depth == 0 and tile.threads <= target().threads and staged <= target().shared_bytes
    )


def _rounding(a: Tensor, when: Size) -> Kernel:
    """Gives the codes as [half a block, row], and the scales as [block, row].

    Unless `when` holds, they must not be read.
    """
    _, rows, k = a.shape
    blocks = rows * k // _BLOCK
    codes = Output((2 * k // _BLOCK, 4 * rows), dtypes.UINT32, fuse=False)
    steps = Output((k // _BLOCK, rows), dtypes.FLOAT32, fuse=False)
    params = {"x": vector(a), "codes": codes.target(lanes=4), "steps": steps}
    return Kernel([codes, steps], [each("quant/round_blocks.wgsl", blocks, when, **params)])
