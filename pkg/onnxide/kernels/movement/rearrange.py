"""Movement that a strided view cannot express."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, Reading, once, per_element, u32
from onnxide.dtypes import Array, DType
from onnxide.errors import LimitError, ModelError, UnsupportedError
from onnxide.ir.context import target
from onnxide.ir.guards import decide, present, require, same_shape
from onnxide.ir.nodes import (
    Append,
    Input,
    Tensor,
    intern,
    is_static,
    literal,
    storage_root,
    unwrap,
)
from onnxide.ir.primitives import Pad, Pick, compute
from onnxide.ir.symbolic import (
    Expr,
    Shape,
    Size,
    all_of,
    any_of,
    divides,
    equal,
    exact_quotient,
    less,
    less_equal,
    maximum,
    minimum,
    product,
    select,
)
from onnxide.ir.views import (
    FOLD_LIMIT,
    axis_index,
    broadcast_to,
    inverse,
    memory_order,
    narrow,
    permute,
    reshape,
)
from onnxide.onnx_io.limits import MAX_TENSOR_BYTES, check_tensor

_COMPUTED_IN = (dtypes.FLOAT32, dtypes.FLOAT16)
_MOST_ELEMENTS = 2**32 - 1
"""Shaders count elements in 32 bits."""


def checked_shape(shape: Sequence[Size], dtype: DType) -> Shape:
    """A shape that a model's values ask for, refused if it is negative or too large.

    A lazy tensor may never get a buffer, so the limit on buffers would not catch it.
    """
    if not all(decide(less_equal(0, extent)) for extent in shape):
        raise ModelError(f"the shape {list(shape)} has a negative size")
    check_tensor("its result", dtype, [present(extent) for extent in shape])
    most = min(MAX_TENSOR_BYTES * 8 // (dtype.bits or 32), _MOST_ELEMENTS)
    if not decide(less_equal(product(shape), most)):
        raise LimitError(f"its result {list(shape)} passes the limit of {most:,} elements")
    return tuple(shape)


def folds(shape: Sequence[Size]) -> bool:
    """Whether a result of this shape is small enough to work out on the host."""
    return is_static(tuple(shape)) and less_equal(product(shape), FOLD_LIMIT) == 1


def fixed_values(x: Tensor) -> Array | None:
    """The elements of `x`, if the trace knows them as plain numbers."""
    return None if x.host is None or x.host.dtype == object else x.host


def zero(dtype: DType) -> Tensor:
    return literal(np.zeros((), dtype.numpy), dtype)


def as_scalar(x: Tensor, name: str) -> Tensor:
    if not decide(equal(x.size, 1)):
        raise ModelError(f"{name} must be one value, not {x}")
    return reshape(x, ())


def expand(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """`broadcast_to`, except that a short host tensor stays on the host."""
    lazy = broadcast_to(x, checked_shape(shape, x.dtype))
    if x.host is not None and folds((*shape, 16)):
        return literal(np.broadcast_to(x.host, [present(extent) for extent in shape]), x.dtype)
    return lazy


def iota(count: Size, dtype: DType) -> Tensor:
    """0, 1, 2 ... It takes no memory unless it has to be stored."""
    if not isinstance(count, Expr) and count <= 64 and dtype.native:
        return literal(np.arange(count), dtype)
    return per_element("movement/iota.wgsl", (count,), dtype, cost=0)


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
    parts = [conform(x, (*shape[:axis], x.shape[axis], *shape[axis + 1 :])) for x in parts]
    if growing and len(parts) == 2 and (grown := _append(parts[0], parts[1], axis)) is not None:
        return grown
    parts = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    most = min(target().bindings - 1, 12)
    while len(parts) > most:
        parts = [concat(parts[i : i + most], axis) for i in range(0, len(parts), most)]
    if len(parts) == 1:
        return parts[0]
    # A cache that was fed in row-major order goes back in that order.
    cache = isinstance(parts[0], Input) and isinstance(parts[0].shape[axis], Expr)
    order = None if cache else next(filter(None, map(memory_order, parts)), None)
    order = order or tuple(range(first.rank))
    stored = [permute(part, order) for part in parts]
    wide = first.dtype in _COMPUTED_IN and all(divides(4, part.shape[-1]) == 1 for part in stored)
    joined = per_element(
        "movement/concat.wgsl",
        [shape[each] for each in order],
        first.dtype,
        # Four at a time, finding the part costs so little that a convolution can read through it.
        cost=target().tuning.concat_cost if wide and axis == order[-1] else 4,
        wide=wide,
        parts=[once(part) for part in stored],
        axis=order.index(axis),
    )
    return permute(joined, inverse(order))


def conform(x: Tensor, shape: Shape) -> Tensor:
    """`reshape`, for a `shape` that is likely that of `x` with other names for its extents.

    A fed tensor is then declared anew, so that it is still known to fill its buffer.
    """
    if shape == x.shape or not same_shape(x.shape, shape):
        return reshape(x, shape)
    order = memory_order(x) or tuple(range(x.rank))
    fed = unwrap(permute(x, order))
    if not isinstance(fed, Input):
        return reshape(x, shape)
    stored = tuple(shape[axis] for axis in order)
    renamed = intern((fed, stored), lambda: Input(stored, fed.dtype, fed.slot))
    return permute(renamed, inverse(order))


def _append(head: Tensor, tail: Tensor, axis: int) -> Tensor | None:
    """Join along `axis` in a layout that grows in place; `None` if rows are not whole vectors.

    The axis goes outermost in memory, so the old elements are a prefix of the new ones.
    """
    order = (axis, *(other for other in range(head.rank) if other != axis))
    head, tail = permute(head, order), permute(tail, order)
    row_bits = product(head.shape[1:]) * head.dtype.bits
    if not head.dtype.kind or exact_quotient(row_bits, 128) is None:
        return None
    shape = (head.shape[0] + tail.shape[0], *head.shape[1:])
    if not isinstance(storage_root(head), Input):
        # A cache that is not in this layout yet is written out whole, once.
        head, tail = literal(np.empty(0, head.dtype.numpy)), concat([head, tail], 0)
    return permute(Append(storage_root(head), tail, shape), inverse(order))


def check_index_type(indices: Tensor) -> None:
    if indices.dtype not in (dtypes.INT32, dtypes.INT64):
        raise ModelError(f"indices must be int32 or int64, not {indices.dtype}")


def from_front(indices: Array, extent: int, axis: int) -> Array:
    """Indices on the host, checked, and with the negative ones counted from the front."""
    wrong = indices[(indices < -extent) | (indices >= extent)]
    if wrong.size:
        raise ModelError(f"index {wrong[0]} is out of range for axis {axis}, of size {extent}")
    return np.where(indices < 0, indices + extent, indices)


def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`numpy.take`. An index that is out of range makes the run raise."""
    axis = axis_index(axis, x.rank)
    check_index_type(indices)
    extent = x.shape[axis]
    if indices.host is not None and indices.host.size == 1:
        index = indices.host.reshape(-1).tolist()[0]
        within = all_of(less_equal(-extent, index), less(index, extent))
        require(within, f"index {index} is out of range for axis {axis}, of size {extent}")
        picked = narrow(x, axis, select(less(index, 0), index + extent, index), 1)
        return reshape(picked, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    fixed = fixed_values(indices)
    if fixed is not None and not isinstance(extent, Expr):
        return take(x, literal(from_front(fixed, extent, axis), dtypes.UINT32), axis)
    return _gathered(x, indices, axis, Fault(f"an index is out of range for axis {axis}"))


def gather_or_zeros(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`gather`, in which an index that is out of range gives zeros."""
    check_index_type(indices)
    return _gather_kernel(x, indices, axis_index(axis, x.rank), None)


def take(x: Tensor, positions: Tensor, axis: int = 0) -> Tensor:
    """`gather` for uint32 positions that are known to be in range."""
    shape = (*x.shape[:axis], *positions.shape, *x.shape[axis + 1 :])
    fixed = fixed_values(positions)
    if x.host is not None and fixed is not None and folds(shape):
        return literal(x.host.take(fixed.astype(np.intp), axis), x.dtype)
    return _gathered(x, positions, axis, None)


def _gathered(x: Tensor, indices: Tensor, axis: int, fault: Fault | None) -> Tensor:
    if x.rank == 3 and axis == 0 and x.dtype.kind == "f32" and not indices.constant:
        return compute(Pick(x, indices, fault))
    return _gather_kernel(x, indices, axis, fault)


def pick_kernel(op: Pick) -> Tensor:
    return _gather_kernel(op.x, op.indices, 0, op.out_of_range)


def _gather_kernel(x: Tensor, indices: Tensor, axis: int, fault: Fault | None) -> Tensor:
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    picks = Reading(indices, reread=x.size != x.shape[axis])
    order = memory_order(x) if indices.rank == 1 else None
    return per_element(
        "movement/gather.wgsl",
        shape,
        x.dtype,
        order=order,
        x=once(x),
        indices=picks,
        axis=axis,
        out_of_range=fault,
    )


def pad(
    x: Tensor,
    before: Sequence[Size],
    after: Sequence[Size],
    mode: str = "constant",
    fill: Tensor | None = None,
) -> Tensor:
    """Add elements at both ends of each axis. A negative amount crops, before anything is added."""
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise ModelError(f"the mode {mode!r} is not constant, reflect, edge or wrap")
    sides = list(zip(x.shape, before, after, strict=True))
    if all(amount == 0 for amount in (*before, *after)):
        return x
    shape = checked_shape([extent + low + high for extent, low, high in sides], x.dtype)
    fill = zero(x.dtype) if fill is None else fill
    params: dict[str, Any] = {"x": once(x), "mode": mode}
    if mode != "constant":
        kept = [extent + minimum(low, 0) + minimum(high, 0) for extent, low, high in sides]
        for axis, extent in enumerate(kept):
            some = any_of(less(0, extent), equal(product(shape), 0))
            require(some, f"axis {axis} has no elements for the mode {mode!r} to repeat")
        params["before"] = u32([maximum(low, 0) for low in before])
        params |= {"start": u32([maximum(-low, 0) for low in before]), "kept": u32(kept)}
    if x.host is not None and fill.host is not None and folds(shape) and is_static(tuple(before)):
        return literal(_pad_on_host(x.host, before, shape, mode, fill.host), x.dtype)
    order = memory_order(x)
    if mode != "constant":
        return per_element("movement/pad.wgsl", shape, x.dtype, order=order, **params)
    if not x.dtype.kind:
        raise UnsupportedError(f"{x.dtype} tensors cannot be held on the GPU")
    order = order or tuple(range(x.rank))
    return permute(compute(Pad(x, tuple(before), tuple(after), fill, order)), inverse(order))


def pad_kernel(op: Pad) -> Tensor:
    shape = [op.shape[axis] for axis in inverse(op.order)]
    params: dict[str, Any] = {
        "x": once(op.x),
        "mode": "constant",
        "before": u32(op.before),
        "fill": op.fill,
    }
    padded = per_element("movement/pad.wgsl", shape, op.dtype, cost=2, order=op.order, **params)
    return permute(padded, op.order)


def _pad_on_host(x: Array, before: Sequence[Any], shape: Any, mode: Any, fill: Array) -> Array:
    if 0 in shape:
        return np.zeros(shape, x.dtype)
    for axis, (low, extent) in enumerate(zip(before, shape, strict=True)):
        old = x.shape[axis]
        if mode == "constant":
            sources = np.arange(extent) - low
            sources[(sources < 0) | (sources >= old)] = old
            border = np.broadcast_to(fill, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
            x = np.concatenate([x, border], axis)
        else:
            high = extent - old - low
            kept = np.arange(max(-low, 0), old + min(high, 0))
            sources = np.pad(kept, (max(low, 0), max(high, 0)), mode)
        x = x.take(sources, axis)
    return x
