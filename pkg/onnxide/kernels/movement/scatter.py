"""Indices as row-major positions, and writing at positions with no race between threads.

No thread writes an update. Updates claim rows, and each output element then fetches its own.
Updates that are to be combined are first sorted by row and totalled, so the result is the same in
every run and for every element type.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, Output, each, launch, once, per_element, u32
from onnxide.errors import ModelError
from onnxide.ir.context import target
from onnxide.ir.elementwise import apply, cast, full, retype
from onnxide.ir.guards import present, specialize
from onnxide.ir.nodes import Tensor, is_static, literal
from onnxide.ir.symbolic import Size, ceil_div, maximum
from onnxide.kernels.movement.rearrange import (
    check_index_type,
    concat,
    fixed_values,
    from_front,
    take,
)
from onnxide.kernels.reduce.scan import accumulator, scan
from onnxide.kernels.reduce.sort import sorting_order


def tuple_positions(indices: Tensor, extents: Sequence[Size]) -> Tensor:
    """For `indices` of shape (batch, count, axes), positions in the shape (batch, *extents)."""
    check_index_type(indices)
    fixed = fixed_values(indices)
    if fixed is not None and is_static(tuple(extents)):
        positions = np.indices(fixed.shape[:2])[0]
        for axis, extent in enumerate(map(present, extents)):
            positions = positions * extent + from_front(fixed[..., axis], extent, axis)
        return literal(positions, dtypes.UINT32)
    return per_element(
        "movement/tuple_position.wgsl",
        indices.shape[:2],
        dtypes.UINT32,
        indices=once(indices),
        extents=u32(extents),
        out_of_range=Fault("an index is out of range"),
    )


def element_positions(indices: Tensor, extents: Sequence[Size], axis: int) -> Tensor:
    """Positions in the shape `extents` of the indices' own coordinates, but for that on `axis`."""
    check_index_type(indices)
    fixed = fixed_values(indices)
    if fixed is not None and is_static(tuple(extents)):
        coordinates: list[Any] = list(np.indices(fixed.shape))
        coordinates[axis] = from_front(fixed, present(extents[axis]), axis)
        positions = np.zeros(fixed.shape, np.int64)
        for coordinate, extent in zip(coordinates, extents, strict=True):
            positions = positions * present(extent) + coordinate
        return literal(positions, dtypes.UINT32)
    return per_element(
        "movement/element_position.wgsl",
        indices.shape,
        dtypes.UINT32,
        indices=once(indices),
        extents=u32(extents),
        axis=axis,
        out_of_range=Fault(f"an index is out of range for axis {axis}"),
    )


def claims(positions: Tensor, rows: Size) -> Tensor:
    """For each of `rows`, one more than the last place at which `positions` names it, or 0."""
    most = target().page_bytes // 4
    pages = specialize(maximum(ceil_div(rows, most), 1), "atomic words must fit one binding")
    parts = []
    for page in range(pages):
        y = Output((most if page < pages - 1 else rows - page * most,), dtypes.UINT32, zeroed=True)
        step = each(
            "movement/claim.wgsl",
            positions.size,
            positions=once(positions),
            first_row=u32(page * most),
            claims=y.target(atomic=True),
        )
        parts.append(launch(y, step))
    return concat(parts, 0)


def scatter(x: Tensor, positions: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    """The matrix `x` with row `i` of `updates` put at, or combined into, row `positions[i]`.

    With no reduction, the last of the updates to one row wins.
    """
    if updates.dtype is not x.dtype:
        raise ModelError(f"the data is {x.dtype} but the updates are {updates.dtype}")
    if reduction not in ("none", "add", "mul", "max", "min", "mean"):
        raise ModelError(f"the reduction {reduction!r} is not none, add, mul, max, min or mean")
    if reduction != "none":
        groups = _Groups(positions, x.shape[0])
        total = (
            groups.mean(x, updates)
            if reduction == "mean"
            else groups.combine(x, updates, reduction)
        )
        return retype(total, x.dtype)
    fixed = fixed_values(positions)
    if x.host is not None and updates.host is not None and fixed is not None:
        result = x.host.astype(object if updates.host.dtype == object else x.host.dtype)
        result[fixed] = updates.host
        return literal(result, x.dtype)
    return _fetch(x, claims(positions, x.shape[0]), updates, None)


def _fetch(x: Tensor, claimed: Tensor, updates: Tensor, combine: str | None) -> Tensor:
    return per_element(
        "movement/scatter.wgsl",
        x.shape,
        accumulator(x.dtype) if combine else x.dtype,
        x=once(x),
        claims=claimed,
        updates=once(updates),
        combine=combine,
    )


class _Groups:
    """Updates sorted by row. The last of each group claims the row, and holds the group's total."""

    def __init__(self, positions: Tensor, rows: Size) -> None:
        self._order = sorting_order(positions)
        self._rows = take(positions, self._order)
        self._claims = claims(self._rows, rows)

    def combine(self, x: Tensor, updates: Tensor, function: str) -> Tensor:
        totals = scan(take(updates, self._order), 0, function, segments=self._rows)
        return _fetch(x, self._claims, totals, function)

    def mean(self, x: Tensor, updates: Tensor) -> Tensor:
        if x.dtype is dtypes.BOOL:
            raise ModelError("bools have no mean")
        ones, more = (full((part.shape[0], 1), 1, dtypes.INT32) for part in (x, updates))
        count = self.combine(ones, more, "add")
        if x.dtype.is_float:
            total = self.combine(x, updates, "add")
            return apply("div", total, cast(count, total.dtype))
        # The halves of each number are summed apart, so that no total overflows 64 bits.
        wide = dtypes.INT64 if x.dtype.is_signed else dtypes.UINT64
        count, parts = cast(count, wide), [cast(part, wide) for part in (x, updates)]
        highs, lows = ([apply(name, part, n) for part in parts] for name, n in _HALVES)
        high, low = self.combine(highs[0], highs[1], "add"), self.combine(lows[0], lows[1], "add")
        left_over = apply("mod", high, count)
        upper = apply("div", apply("sub", high, left_over), count)
        lower = apply("div", apply("add", apply("shift_left", left_over, 32), low), count)
        return apply("add", apply("shift_left", upper, 32), lower)


_HALVES = (("shift_right", 32), ("and", 2**32 - 1))
