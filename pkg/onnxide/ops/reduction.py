"""Reductions, the positions of extremes, and the softmax family."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from onnxide import dtypes
from onnxide.ir.elementwise import apply, cast, retype, where
from onnxide.ir.guards import decide
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import equal, product
from onnxide.ir.views import axis_index, narrow, reshape
from onnxide.kernels.movement.on_host import is_short, is_sortable, sort
from onnxide.kernels.movement.rearrange import iota
from onnxide.kernels.reduce.extremes import find_extreme
from onnxide.kernels.reduce.rows import as_rows, drop_axes, mean, reduce, softmax
from onnxide.ops.registry import HostInts, op

_Reduction = Callable[[Tensor, Sequence[int]], Tensor]


def _reduction(function: _Reduction) -> _Reduction:
    """Register a function that keeps its axes as the operator of its name."""

    @op(name=function.__name__)
    def operator(
        x: Tensor, axes: HostInts | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        every = [] if noop_with_empty_axes else range(x.rank)
        chosen = sorted({axis_index(axis, x.rank) for axis in axes or every})
        result = retype(function(x, chosen), x.dtype)
        return result if keepdims else drop_axes(result, chosen)

    return function


def _combine(x: Tensor, axes: Sequence[int], function: str) -> Tensor:
    if all(x.shape[axis] == 1 for axis in axes):
        return x
    if x.host is not None and is_short(x) and x.dtype.bits != 16:
        # The product of a shape is a size, and must stay one.
        rows, _ = as_rows(x, axes)
        length = math.prod(x.host.shape[axis] for axis in axes)
        columns = [narrow(rows.matrix, 1, column, 1) for column in range(length)]
        folded = functools.reduce(lambda a, b: apply(function, a, b), columns)
        if folded.host is not None:
            return rows.restore(folded, reduced=True)
    return reduce(x, axes, function)


def _extreme(x: Tensor, axes: Sequence[int], function: str) -> Tensor:
    result = _combine(x, axes, function)
    if x.dtype.is_integer and x.dtype.bits < 32 and x.dtype.native:
        # Over nothing, the kernel gives the limit of a 32-bit integer.
        limits = np.iinfo(x.dtype.numpy)
        return apply(function, result, limits.min if function == "max" else limits.max)
    return result


def _real(x: Tensor) -> Tensor:
    """`x` in the type that logarithms and roots are taken in."""
    return x if x.dtype is dtypes.FLOAT64 else cast(x, dtypes.FLOAT32)


def _saturates(x: Tensor) -> bool:
    """onnxruntime's sums and products of int32 do. Arithmetic on sizes wraps."""
    return x.dtype is dtypes.INT32 and (x.host is None or x.host.dtype != object)


def _clamped(x: Tensor) -> Tensor:
    return apply("max", apply("min", x, 2**31 - 1), -(2**31))


def _total(
    x: Tensor, axes: Sequence[int], term: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    if not _saturates(x):
        return _combine(term(x) if term else x, axes, "add")
    x = cast(x, dtypes.INT64)
    return cast(_clamped(_combine(_clamped(term(x)) if term else x, axes, "add")), dtypes.INT32)


@_reduction
def ReduceSum(x: Tensor, axes: Sequence[int]) -> Tensor:
    return _total(x, axes)


@_reduction
def ReduceProd(x: Tensor, axes: Sequence[int]) -> Tensor:
    if not _saturates(x):
        return _combine(x, axes, "mul")
    exact, rough = (_combine(cast(x, to), axes, "mul") for to in (dtypes.INT64, dtypes.FLOAT32))
    beyond = apply("greater", apply("abs", rough), 2.0**40)
    limit = where(apply("less", rough, 0.0), literal(-(2**31), dtypes.INT64), 2**31 - 1)
    return cast(where(beyond, limit, _clamped(exact)), dtypes.INT32)


@_reduction
def ReduceMax(x: Tensor, axes: Sequence[int]) -> Tensor:
    return _extreme(x, axes, "max")


@_reduction
def ReduceMin(x: Tensor, axes: Sequence[int]) -> Tensor:
    return _extreme(x, axes, "min")


@_reduction
def ReduceMean(x: Tensor, axes: Sequence[int]) -> Tensor:
    if not axes:
        return x
    if x.dtype.is_integer and x.dtype.bits == 32:  # The sum may not fit, though the mean does.
        x = cast(x, dtypes.INT64)
    if is_short(x) and x.dtype.bits >= 32:
        return apply("div", _combine(x, axes, "add"), product(x.shape[axis] for axis in axes))
    return mean(x, axes)


@_reduction
def ReduceL1(x: Tensor, axes: Sequence[int]) -> Tensor:
    return _total(x, axes, lambda x: apply("abs", x))


@_reduction
def ReduceSumSquare(x: Tensor, axes: Sequence[int]) -> Tensor:
    return _total(x, axes, lambda x: apply("mul", x, x))


@_reduction
def ReduceL2(x: Tensor, axes: Sequence[int]) -> Tensor:
    return apply("sqrt", ReduceSumSquare(_real(x), axes))


@_reduction
def ReduceLogSum(x: Tensor, axes: Sequence[int]) -> Tensor:
    return apply("log", _combine(_real(x), axes, "add"))


@_reduction
def ReduceLogSumExp(x: Tensor, axes: Sequence[int]) -> Tensor:
    x = _real(x)
    peak = _combine(x, axes, "max")
    # Subtracting an infinite peak would give NaN.
    shift = where(apply("is_inf", peak), 0.0, peak)
    total = _combine(apply("exp", apply("sub", x, shift)), axes, "add")
    return apply("add", apply("log", total), shift)


def _position(x: Tensor, axis: int, function: str, *, last: bool) -> Tensor:
    axis = axis_index(axis, x.rank)
    if last or not is_sortable(x, axis):
        return find_extreme(x, axis, function, last=last)
    return narrow(sort(x, axis, descending=function == "max")[1], axis, 0, 1)


@op()
def ArgMax(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    found = _position(x, axis, "max", last=bool(select_last_index))
    return found if keepdims else drop_axes(found, [axis])


@op()
def ArgMin(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    found = _position(x, axis, "min", last=bool(select_last_index))
    return found if keepdims else drop_axes(found, [axis])


def _along_axis(function: Callable[[Tensor, int], Tensor]) -> Callable[[Tensor, int], Tensor]:
    """Register an operator that, before opset 13, took all axes from `axis` on as one."""

    @op(name=function.__name__, since=13)
    def along_one(x: Tensor, *, axis: int = -1) -> Tensor:
        return function(x, axis_index(axis, x.rank))

    @op(name=function.__name__)
    def along_the_rest(x: Tensor, *, axis: int = 1) -> Tensor:
        axis = axis_index(axis, x.rank)
        merged = reshape(x, (*x.shape[:axis], product(x.shape[axis:])))
        return reshape(function(merged, axis), x.shape)

    return function


def _below_peak(x: Tensor, axis: int) -> Tensor:
    return apply("sub", x, reduce(x, [axis], "max"))


@_along_axis
def Softmax(x: Tensor, axis: int) -> Tensor:
    if x.dtype is dtypes.FLOAT64:
        powers = apply("exp", _below_peak(x, axis))
        return apply("div", powers, reduce(powers, [axis], "add"))
    return softmax(x, axis)


@_along_axis
def LogSoftmax(x: Tensor, axis: int) -> Tensor:
    if x.dtype is dtypes.FLOAT64:
        x = _below_peak(x, axis)
        return apply("sub", x, apply("log", reduce(apply("exp", x), [axis], "add")))
    return softmax(x, axis, log=True)


@_along_axis
def Hardmax(x: Tensor, axis: int) -> Tensor:
    extent = x.shape[axis]
    if decide(equal(extent, 0)):
        return x
    positions = reshape(iota(extent, dtypes.INT64), (extent, *[1] * (x.rank - axis - 1)))
    return cast(apply("equal", positions, find_extreme(x, axis, "max")), x.dtype)
