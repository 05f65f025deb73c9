"""Operators that make a tensor from a few numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.codegen.dispatch import per_element, u32
from onnxide.dtypes import Array, DType
from onnxide.errors import UnsupportedError
from onnxide.ir.elementwise import apply, cast, retype, where
from onnxide.ir.guards import decide, present, require
from onnxide.ir.nodes import Tensor, Uniform, literal
from onnxide.ir.outcomes import Outcome, Read
from onnxide.ir.symbolic import (
    MAX_EXACT,
    MAX_EXTENT,
    Expr,
    Real,
    Size,
    all_of,
    equal,
    less,
    maximum,
    real,
    select,
    whole,
)
from onnxide.ir.views import axis_index, reshape, unsqueeze
from onnxide.kernels.movement.on_host import slices
from onnxide.kernels.movement.rearrange import (
    as_scalar,
    checked_shape,
    expand,
    fixed_values,
    folds,
    iota,
)
from onnxide.ops.registry import HostSize, HostSizes, op


@op(since=9)
def ConstantOfShape(shape: HostSizes, *, value: Array | None = None) -> Tensor:
    return expand(as_scalar(literal(np.float32(0) if value is None else value), "value"), shape)


@op(since=9)
def EyeLike(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    require(x.rank == 2, "the input needs two axes")
    rows, columns = (iota(extent, dtypes.INT32) for extent in x.shape)
    diagonal = apply("sub", columns, reshape(rows, (x.shape[0], 1)))
    ones = apply("equal", diagonal, max(min(k, MAX_EXTENT), -MAX_EXTENT))
    return cast(ones, x.dtype if dtype is None else dtypes.from_onnx(dtype))


@op(since=9)
def OneHot(indices: Tensor, depth: HostSize, values: Tensor, *, axis: int = -1) -> Tensor:
    axis = axis_index(axis, indices.rank + 1)
    require(less(0, depth), f"the depth must be positive, not {depth}")
    require(equal(values.size, 2), f"values must hold an off and an on value, not {values}")
    shape = checked_shape((*indices.shape[:axis], depth, *indices.shape[axis:]), values.dtype)
    if indices.host is not None and values.host is not None and folds((*shape, 16)):
        # torch's repeat_interleave picks the axis of a Tile this way.
        at = unsqueeze(cast(indices, dtypes.INT64), axis)
        at = where(apply("less", at, 0), apply("add", at, depth), at)
        places = np.arange(present(depth)).reshape(-1, *[1] * (indices.rank - axis))
        off, on = (reshape(each, ()) for each in slices(reshape(values, (2,)), 0))
        return where(apply("equal", at, literal(places, dtypes.INT64)), on, off)
    return per_element(
        "movement/one_hot.wgsl",
        shape,
        values.dtype,
        cost=2,
        indices=cast(indices, dtypes.INT64),
        values=reshape(values, (2,)),
        axis=axis,
    )


@op(since=11)
def Range(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Outcome:
    dtype = start.dtype
    require(dtype is limit.dtype is delta.dtype, "start, limit and delta must have one type")
    given = [as_scalar(x, "each of start, limit and delta") for x in (start, limit, delta)]
    if not dtype.is_float:
        return Read(given, lambda *known: _whole_range(given, known))
    if dtype is not dtypes.FLOAT64:
        if dtype is not dtypes.FLOAT32 and stash_type != dtypes.FLOAT32.code:
            raise UnsupportedError(f"the GPU computes a range of {dtype} in float32")
        given = [cast(x, dtypes.FLOAT32) for x in given]
    elif any(fixed_values(x) is None for x in given):
        steps = apply("ceil", apply("div", apply("sub", given[1], given[0]), given[2]))
        count = where(apply("equal", given[2], 0), -1, apply("max", cast(steps, dtypes.INT64), 0))
        return Read([count], lambda counted: _counted_range(given[0], given[2], _item(counted)))
    return Read(given, lambda *known: _real_range(dtype, *known), as_bits=True)


def _item(x: Tensor) -> Any:
    assert x.host is not None
    return x.host.item()


def _steps(start: Tensor, delta: Tensor, count: Size) -> Tensor:
    checked_shape((count,), start.dtype)
    first, step = fixed_values(start), fixed_values(delta)
    if first is not None and step is not None and folds((count, 16)):
        return literal(first + np.arange(present(count)).astype(step.dtype) * step, start.dtype)
    steps = iota(count, start.dtype)
    if step is None or step != 1:
        # As a vector it has a uniform of its own, even when it happens to equal the start.
        steps = apply("mul", steps, reshape(delta, (1,)))
    return steps if first is not None and first == 0 else apply("add", steps, start)


def _counted_range(start: Tensor, delta: Tensor, count: Size) -> Tensor:
    require(less(-1, count), "delta cannot be 0")
    return _steps(start, delta, count)


def _whole_range(given: list[Tensor], known: tuple[Tensor, ...]) -> Outcome:
    start, limit, delta = map(_item, known)
    require(1 - equal(delta, 0), "delta cannot be 0")
    read = [_item(value) for x, value in zip(given, known, strict=True) if x.host is None]
    if decide(all_of(*(less(maximum(item, -item), MAX_EXACT) for item in read))):
        return _steps(known[0], known[2], maximum(-((start - limit) // delta), 0))
    # Size expressions are doubles, which cannot hold these numbers; shaders can.
    first, end, step = given
    low, high = (first, end) if decide(less(0, delta)) else (end, first)
    distance = cast(apply("sub", high, low), dtypes.UINT64)
    more = apply("div", apply("sub", distance, 1), cast(apply("abs", step), dtypes.UINT64))
    count = apply("mul", apply("add", more, 1), cast(apply("less", low, high), dtypes.UINT64))
    return Read([count], lambda counted: _steps(first, step, _item(counted)))


def _real_range(dtype: DType, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    first, end, step = map(_real_value, (start, limit, delta))
    require(less(0, whole("ceil", real("mul", step, step))), "delta cannot be 0")
    count = whole("ceil", real("quotient", real("add", end, real("mul", first, -1)), step))
    return retype(_sums(start, delta, maximum(count, 0)), dtype)


def _sums(start: Tensor, delta: Tensor, count: Size) -> Tensor:
    """ONNX adds `delta` to each float for the next. Unless it is whole, roundings pile up."""
    checked_shape((count,), start.dtype)
    first, step = fixed_values(start), fixed_values(delta)
    if first is not None and step is not None and folds((count, 16)):
        terms = np.where(np.arange(present(count)) == 0, first, step)
        return literal(np.cumsum(terms), start.dtype)
    if start.dtype is dtypes.FLOAT64 or (step is not None and step % 1 == 0):
        return _steps(start, delta, count)
    operands: dict[str, Any] = {"start": start, "delta": delta, "zero": u32(0)}
    return per_element("movement/running_sum.wgsl", (count,), start.dtype, cost=256, **operands)


def _real_value(x: Tensor) -> Real:
    """A float32 that arrived as bits is rebuilt from them, so a new value needs no new trace."""
    if x.host is not None:
        known: Expr | float = _item(x)
        return known
    assert isinstance(x, Uniform)
    (bits,) = x.words
    exponent = bits // 2**23 % 256
    subnormal = equal(exponent, 0)
    mantissa = (bits % 2**23 + select(subnormal, 0, 2**23)) * (1 - 2 * (bits // 2**31))
    value = real("mul", mantissa, 2.0**-150)
    for bit in range(8):
        # Whole factors stay below 2^53, so a large power of two is applied in several steps.
        factor = select((exponent + subnormal) // 2**bit % 2, 2 ** min(2**bit, 32), 1)
        for _ in range(max(2**bit // 32, 1)):
            value = real("mul", value, factor)
    return value
