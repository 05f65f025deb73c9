"""Choices among a few sizes, written as element-wise work so that they fold on the host."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array
from onnxide.ir.elementwise import apply, cast, where
from onnxide.ir.guards import decide, present, require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import all_of, less, less_equal
from onnxide.ir.views import axis_index, narrow, reshape
from onnxide.kernels.movement.rearrange import check_index_type, concat, expand, fixed_values
from onnxide.onnx_io.limits import MAX_RANK

_MOST_ITEMS = 64


def is_short(x: Tensor) -> bool:
    """Whether `x` is on the host, not empty, and no longer than a few shapes."""
    return x.host is not None and bool(x.dtype.kind) and 0 < x.host.size <= _MOST_ITEMS


def slices(x: Tensor, axis: int) -> list[Tensor]:
    return [narrow(x, axis, i, 1) for i in range(present(x.shape[axis]))]


def decided(mask: Tensor) -> Array | None:
    """The elements of a mask on the host. Those that depend on sizes leave guards."""
    if mask.host is None or mask.host.dtype != object or not is_short(mask):
        return fixed_values(mask)
    return np.array([decide(item) for item in mask.host.flat]).reshape(mask.host.shape)


def pick(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Gather, at indices that are expressions."""
    assert indices.host is not None
    check_index_type(indices)
    axis = axis_index(axis, x.rank)
    extent, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
    for index in indices.host.ravel().tolist():
        within = all_of(less_equal(-extent, index), less(index, extent))
        require(within, f"index {index} is out of range for axis {axis}, of size {extent}")
    at = reshape(apply("mod", indices, extent), (*indices.shape, *[1] * len(after)))
    first, *others = (reshape(y, (*before, *[1] * indices.rank, *after)) for y in slices(x, axis))
    for position, other in enumerate(others, 1):
        first = where(apply("equal", at, position), other, first)
    return expand(first, (*before, *indices.shape, *after))


def is_sortable(x: Tensor, axis: int) -> bool:
    return is_short(x) and x.dtype.is_integer and present(x.shape[axis]) <= MAX_RANK


def sort(x: Tensor, axis: int, *, descending: bool) -> tuple[Tensor, Tensor]:
    """The integers in stable order, and where each came from."""
    items, beats = slices(x, axis), "greater" if descending else "less"
    places = literal(np.arange(len(items)).reshape(-1, *[1] * (x.rank - axis - 1)), dtypes.INT64)
    values, sources = concat(items[:1] * len(items), axis), expand(places, x.shape)
    for i, item in enumerate(items):
        ahead = [apply(beats + "_equal" * (j < i), other, item) for j, other in enumerate(items)]
        rank = reduce(partial(apply, "add"), [cast(each, dtypes.INT64) for each in ahead])
        here = apply("equal", places, rank)
        values, sources = where(here, item, values), where(here, literal(i, dtypes.INT64), sources)
    return values, sources
