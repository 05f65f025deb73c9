"""Movement that a strided view cannot express."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxide import dtypes
from onnxide.compiler.context import options
from onnxide.compiler.guards import require
from onnxide.compiler.kernel import Fault, Reading, once, per_element
from onnxide.compiler.sizes import Expr, Size, all_of, equal, less, less_equal, select
from onnxide.compiler.tensor import Tensor, literal
from onnxide.compiler.views import FOLD_LIMIT, append, axis_index, memory_order, narrow, reshape
from onnxide.dtypes import DType
from onnxide.errors import ModelError


def iota(count: Size, dtype: DType) -> Tensor:
    """0, 1, 2 ... It takes no memory unless it has to be stored."""
    if not isinstance(count, Expr) and count <= 64 and dtype.native:
        return literal(np.arange(count), dtype)
    return per_element("iota.wgsl", (count,), dtype, cost=0)


def concat(parts: Sequence[Tensor], axis: int, *, growing: bool = False) -> Tensor:
    """Join along `axis`. `growing` asks for a layout to which a later run can append in place."""
    first = parts[0]
    axis = axis_index(axis, first.rank)
    shape = list(first.shape)
    for part in parts[1:]:
        if part.dtype is not first.dtype or part.rank != first.rank:
            raise ModelError(f"{first} and {part} cannot be joined")
        for other, extent in enumerate(part.shape):
            if other != axis and extent != shape[other]:
                require(equal(extent, shape[other]), f"{first} and {part} differ on axis {other}")
                shape[other] = shape[other] if isinstance(extent, Expr) else extent
    shape[axis] = sum((part.shape[axis] for part in parts), 0)
    hosts = [part.host for part in parts if part.host is not None]
    if len(hosts) == len(parts) and sum(host.size for host in hosts) <= FOLD_LIMIT:
        return literal(np.concatenate(hosts, axis), first.dtype)
    parts = [reshape(x, (*shape[:axis], x.shape[axis], *shape[axis + 1 :])) for x in parts]
    if growing and len(parts) == 2 and (grown := append(parts[0], parts[1], axis)) is not None:
        return grown
    parts = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    most = min(options().bindings - 1, 12)
    while len(parts) > most:
        parts = [concat(parts[i : i + most], axis) for i in range(0, len(parts), most)]
    if len(parts) == 1:
        return parts[0]
    order = next(filter(None, map(memory_order, parts)), None)
    operands = [once(part) for part in parts]
    return per_element("concat.wgsl", shape, first.dtype, order=order, parts=operands, axis=axis)


def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`numpy.take`. An index that is out of range makes the run raise."""
    axis = axis_index(axis, x.rank)
    if indices.dtype not in (dtypes.INT32, dtypes.INT64):
        raise ModelError(f"indices must be int32 or int64, not {indices.dtype}")
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    extent = x.shape[axis]
    if indices.host is not None and indices.host.size == 1:
        index = indices.host.reshape(-1).tolist()[0]
        within = all_of(less_equal(-extent, index), less(index, extent))
        require(within, f"index {index} is out of range for axis {axis}, of size {extent}")
        return reshape(narrow(x, axis, select(less(index, 0), index + extent, index), 1), shape)
    if x.host is not None and indices.host is not None and indices.host.dtype != object:
        picks = indices.host
        in_range = (
            not picks.size or -x.host.shape[axis] <= picks.min() <= picks.max() < x.host.shape[axis]
        )
        if in_range and x.host.size * picks.size <= FOLD_LIMIT * x.host.shape[axis]:
            return literal(x.host.take(picks, axis), x.dtype)
    fault = Fault(f"an index is out of range for axis {axis}")
    params = {"x": once(x), "indices": Reading(indices), "axis": axis, "out_of_range": fault}
    return per_element("gather.wgsl", shape, x.dtype, cost=4, order=None, **params)
