"""Products with block-quantised weights of 2, 4 or 8 bits, which stay packed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import vector
from onnxide.ir.context import target
from onnxide.ir.elementwise import cast
from onnxide.ir.nodes import Tensor
from onnxide.ir.primitives import BlockMatMul, BlockWeights, compute
from onnxide.ir.symbolic import Size, any_of, ceil_div, less_equal
from onnxide.ir.views import narrow, reinterpret, reshape
from onnxide.kernels.matmul.product import multiply
from onnxide.kernels.matmul.prologue import can_fold, with_prologue
from onnxide.kernels.matmul.tiles import Problem, Variant
from onnxide.kernels.quant.packed_product import packed_variants

CODES = {2: dtypes.UINT2, 4: dtypes.UINT4, 8: dtypes.UINT8}
_FEW_ROWS = 4
_SMALL_PRODUCT = 20 << 20
"""Up to this many multiplications, tiles leave most of a GPU idle, and rows are done one by one."""


def matmul_nbits(a: Tensor, weights: BlockWeights, *, coarse: bool = False) -> Tensor:
    """`a`, which is [m, k], times the weights. `coarse` allows `a` to be rounded to 8 bits."""
    return compute(BlockMatMul(a, weights, a.dtype, coarse))


def reads_whole_words(op: BlockMatMul) -> Size:
    """When its kernel is the one for few rows, which can take a prologue."""
    return _few(op.a.shape[0], op.b) if _in_words(op.b) and can_fold(op.b.k) else 0


def _in_words(w: BlockWeights) -> bool:
    whole = w.block_size * w.bits % 32 == 0 and w.block_size % 4 == w.k % 4 == 0
    return whole and w.k > 0 and w.blocks_of_k is None


def _few(m: Size, weights: BlockWeights) -> Size:
    small = less_equal(m * weights.n * weights.k, _SMALL_PRODUCT)
    return any_of(less_equal(m, _FEW_ROWS), small if target().tuning.row_teams else 0)


def block_matmul_kernel(op: BlockMatMul) -> Tensor:
    weights = op.b
    m, n, k = op.a.shape[0], weights.n, weights.k
    codes = reinterpret(weights.packed, CODES[weights.bits], (1, n, weights.padded))
    codes = cast(narrow(codes, 2, 0, k), dtypes.FLOAT32)
    quads_in_one_block = weights.blocks_of_k is None and weights.block_size % 4 == 0
    zeros = weights.zeros
    if zeros is not None and zeros.dtype.is_integer:
        zeros = cast(zeros, dtypes.FLOAT32)

    def operands(lanes: Callable[[Size], int]) -> dict[str, Any]:
        return {
            "scales": weights.scales,
            "zeros": zeros or float(1 << (weights.bits - 1)),
            "block_size": weights.block_size,
            "a": vector(left, lanes(k)),
            "b": vector(codes, lanes(k) if quads_in_one_block else 1),
            "a_flipped": False,
            "b_flipped": True,
            "blocks_of_k": weights.blocks_of_k,
        }

    left, special = reshape(op.a, (1, m, k)), []
    if _in_words(weights):
        left, row = with_prologue(left, _by_rows(m, weights), op.prologue)
        special.append(row)
        special += packed_variants(left, weights, 1 - row.when) if op.coarse else ()
    template, tiles = "quant/nbits_matmul.wgsl", target().tuning.unpacking_tiles
    return multiply(template, Problem(1, m, n, k), op.dtype, operands, special=special, tiles=tiles)


def _by_rows(m: Size, weights: BlockWeights) -> Variant:
    """One dispatch whatever K is, with about a thread for each word of four columns."""
    n, k, bits = weights.n, weights.k, weights.bits
    words = reinterpret(weights.packed, dtypes.UINT32, (n, weights.padded * bits // 32))
    alone = not target().tuning.row_teams
    lanes = 4 if alone and weights.block_size * bits % 128 == 0 else 1
    per_chunk = lanes * 32 // bits
    chunks = -(-k // per_chunk)
    if alone:
        quads, team = min(target().tuning.block_threads, target().threads), 1
    else:
        # Neighbouring threads share their reads of `a`, so more columns go together if N allows.
        quads = 4 if n >= 4096 else 2
        turns = -(-chunks // (target().threads // quads))
        team = -(-chunks // turns)
    params = {
        "b": None,
        "gain": None,
        "twin": (),
        "words": vector(words, lanes),
        "bits": bits,
        "team": team,
        "chunks": chunks,
        "whole_zeros": weights.zeros is None or weights.zeros.dtype.is_integer,
    }
    groups = m * ceil_div(n, quads * 4)
    own = ("words", "scales", "zeros")
    return Variant(
        "quant/nbits_matvec.wgsl",
        team * quads,
        groups,
        per_chunk,
        params,
        _few(m, weights),
        own=own,
    )
