"""Rearranging weights once, so that kernels read them in order and no second copy stays."""

from __future__ import annotations

from collections.abc import Sequence

from onnxide.ir.context import current
from onnxide.ir.elementwise import call
from onnxide.ir.nodes import Elementwise, Tensor, View, Weight, storage_root, unwrap
from onnxide.ir.symbolic import Size
from onnxide.ir.views import contiguous, memory_order, narrow, permute, reshape
from onnxide.kernels.movement.rearrange import concat


def repack(x: Tensor, order: Sequence[int]) -> Tensor:
    """`permute(x, order)`, stored in that order if it is a constant.

    Arithmetic on a weight is redone on the repacked one, so a quantised weight stays packed.
    """
    source = unwrap(x)
    if not x.constant:
        return permute(x, order)
    if isinstance(source, Elementwise) and source.cost <= 1:
        operands = [repack(reshape(operand, x.shape), order) for operand in source.operands]
        return call(source.function, source.dtype, operands, source.cost)
    moved = permute(x, order)
    if (
        x.host is not None
        or unwrap(moved) is source
        or (isinstance(source, View) and source.size != source.base.size)
    ):
        return moved
    packed, original = contiguous(moved), memory_order(moved)
    if original and isinstance(moved, View) and isinstance(moved.base, Weight):
        current().holdings[storage_root(packed)] = {moved.base: permute(packed, original)}
    return packed


def join(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Constants side by side in one buffer."""
    joined = concat(parts, axis)
    if joined.host is not None or not joined.constant:
        return joined
    packed = contiguous(joined)
    pieces = {}
    start: Size = 0
    for part in parts:
        if isinstance(weight := unwrap(part), Weight):
            pieces[weight] = narrow(packed, axis, start, part.shape[axis])
        start += part.shape[axis]
    current().holdings[storage_root(packed)] = pieces
    return packed
