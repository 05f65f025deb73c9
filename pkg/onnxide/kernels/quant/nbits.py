"""Products with block-quantised weights of 2, 4 or 8 bits, which stay packed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import vector
from onnxide.ir.context import target
from onnxide.ir.elementwise import cast
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, any_of, ceil_div, less_equal
from onnxide.ir.views import narrow, reinterpret, reshape
from onnxide.kernels.matmul.prenorm import fold_norm
from onnxide.kernels.matmul.product import multiply
from onnxide.kernels.matmul.tiles import Problem, Variant

CODES = {2: dtypes.UINT2, 4: dtypes.UINT4, 8: dtypes.UINT8}
_FEW_ROWS = 4
_SMALL_PRODUCT = 20 << 20
"""Up to this many multiplications, tiles leave most of a GPU idle, and rows are done one by one."""


class BlockWeights(NamedTuple):
    """A matrix of `n` columns, each stored as `blocks` blocks that cover `k`."""

    packed: Tensor
    n: int
    k: int
    bits: int
    block_size: int
    scales: Tensor
    """[n, blocks], as are the zeros."""
    zeros: Tensor | None
    blocks_of_k: Tensor | None
    """The block whose scale each position takes, if not its own."""

    @property
    def padded(self) -> int:
        return -(-self.k // self.block_size) * self.block_size

    def parameters(self) -> dict[str, Any]:
        middle = float(1 << (self.bits - 1))
        zeros = self.zeros
        if zeros is not None and zeros.dtype.is_integer:
            zeros = cast(zeros, dtypes.FLOAT32)
        return {"scales": self.scales, "zeros": zeros or middle, "block_size": self.block_size}


def matmul_nbits(a: Tensor, weights: BlockWeights) -> Tensor:
    """`a`, which is [m, k], times the weights."""
    m, n, k = a.shape[0], weights.n, weights.k
    codes = reinterpret(weights.packed, CODES[weights.bits], (1, n, weights.padded))
    codes = cast(narrow(codes, 2, 0, k), dtypes.FLOAT32)
    quads_in_one_block = weights.blocks_of_k is None and weights.block_size % 4 == 0

    def operands(lanes: Callable[[Size], int]) -> dict[str, Any]:
        return weights.parameters() | {
            "a": vector(left, lanes(k)),
            "b": vector(codes, lanes(k) if quads_in_one_block else 1),
            "a_flipped": False,
            "b_flipped": True,
            "blocks_of_k": weights.blocks_of_k,
        }

    in_words = weights.block_size * weights.bits % 32 == 0 and k % 4 == 0 and k > 0
    left, special = reshape(a, (1, m, k)), []
    if in_words and quads_in_one_block:
        row = _by_rows(m, weights)
        left, folded = fold_norm(left, row.when)
        special.append(row._replace(params=row.params | folded))
    y = multiply("quant/nbits_matmul.wgsl", Problem(1, m, n, k), a.dtype, operands, special=special)
    return reshape(y, (m, n))


def _by_rows(m: Size, weights: BlockWeights) -> Variant:
    """One dispatch whatever K is, with about a thread for each word of four columns."""
    n, k, bits = weights.n, weights.k, weights.bits
    words = reinterpret(weights.packed, dtypes.UINT32, (n, weights.padded * bits // 32))
    alone = not target().tuning.row_teams
    lanes = 4 if alone and weights.block_size * bits % 128 == 0 else 1
    per_chunk = lanes * 32 // bits
    chunks = -(-k // per_chunk)
    if alone:
        quads, team, few = (
            min(target().tuning.block_threads, target().threads),
            1,
            less_equal(m, _FEW_ROWS),
        )
    else:
        # Neighbouring threads share their reads of `a`, so more columns go together if N allows.
        quads = 4 if n >= 4096 else 2
        turns = -(-chunks // (target().threads // quads))
        team = -(-chunks // turns)
        few = any_of(less_equal(m, _FEW_ROWS), less_equal(m * n * k, _SMALL_PRODUCT))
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
        "quant/nbits_matvec.wgsl", team * quads, groups, per_chunk, params, few, weights=own
    )
