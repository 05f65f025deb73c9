"""Caches of keys and values, [batch, heads, positions, depth], that do not simply grow."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, once, per_element
from onnxide.dtypes import DType
from onnxide.ir.elementwise import apply, cast, retype
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Size, all_of, less_equal
from onnxide.ir.views import (
    broadcast_to,
    inverse,
    memory_order,
    narrow,
    permute,
    reinterpret,
    reshape,
)
from onnxide.kernels.movement.rearrange import concat
from onnxide.kernels.quant.linear import dequantize, quantize, stored

Count: TypeAlias = Size | Tensor
"""A size that the host knows, or an int32 for each batch entry, shaped [batch, 1, 1, 1]."""


def on_gpu(count: Count) -> Tensor:
    return count if isinstance(count, Tensor) else literal(count, dtypes.INT32)


def _each(count: Count, batch: Size) -> Tensor:
    return reshape(broadcast_to(on_gpu(count), (batch, 1, 1, 1)), (batch,))


def insert(
    past: Tensor | None, new: Tensor, start: Count, length: Size, counts: Tensor | None = None
) -> Tensor:
    """A cache of `length`: `start` positions of `past`, then `new` or its first `counts`."""
    batch, heads, _, depth = new.shape
    return per_element(
        "attention/cache_insert.wgsl",
        (batch, heads, length, depth),
        new.dtype,
        past=past and once(past),
        new=once(new),
        start=_each(start, batch),
        counts=counts and _each(counts, batch),
        misfit=Fault("the sequence lengths do not fit the cache and the total length"),
    )


def overwrite(past: Tensor, new: Tensor, start: Size) -> Tensor:
    """`past` with `new` laid over it from `start`."""
    room, end = past.shape[2], start + new.shape[2]
    fits = all_of(less_equal(0, start), less_equal(end, room))
    require(fits, f"positions {start} to {end} do not lie in a cache of {room}")
    return concat([narrow(past, 2, 0, start), new, narrow(past, 2, end, room - end)], 2)


def shifted(x: Tensor, axis: int, first: Count, length: Size) -> Tensor:
    """`length` elements along `axis`, from each batch entry's own `first`. Zeros follow `x`."""
    shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
    start = _each(first, x.shape[0])
    return per_element("attention/shifted.wgsl", shape, x.dtype, x=once(x), first=start, axis=axis)


def evicted(seen: Count, capacity: Size, window: int) -> Tensor:
    """How many of `seen` positions a window-sized cache has dropped. It frees all its slack at
    once, when it is full."""
    stride = capacity - window + 1
    excess = apply("max", apply("sub", on_gpu(seen), capacity), 0)
    return apply("mul", apply("div", apply("add", excess, stride - 1), stride), stride)


class Coding(NamedTuple):
    """How a cache holds its values: as they are, or in steps of `scale`."""

    dtype: DType
    scale: Tensor | None = None
    nibbles: bool = False
    """Whether a byte holds two codes, each 8 above its value, the first in its low bits."""

    def encode(self, x: Tensor) -> Tensor:
        if self.scale is None:
            return x
        if not self.nibbles:
            return quantize(x, self.scale, None, self.dtype)
        codes = cast(quantize(x, self.scale, literal(8, dtypes.UINT8), dtypes.UINT4), dtypes.UINT8)
        low, high = (narrow(codes, 3, i, x.shape[3] // 2, 2) for i in (0, 1))
        return apply("add", low, apply("mul", high, 16))

    def decode(self, x: Tensor, dtype: DType) -> Tensor:
        """It fuses into the reads of attention, so the wide values are never stored."""
        if self.scale is None:
            return x
        if not self.nibbles:
            return retype(dequantize(stored(x), self.scale, None), dtype)
        order = (*(axis for axis in memory_order(x) or range(4) if axis != 3), 3)
        packed = permute(x, order)
        codes = reinterpret(packed, dtypes.UINT4, (*packed.shape[:3], 2 * x.shape[3]))
        middle = literal(8, dtypes.UINT8)
        return retype(dequantize(permute(codes, inverse(order)), self.scale, middle), dtype)
