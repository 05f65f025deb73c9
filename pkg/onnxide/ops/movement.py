"""Operators that select, join and repeat elements."""

from __future__ import annotations

import numpy as np

from onnxide.compiler.context import current
from onnxide.compiler.guards import decide, require
from onnxide.compiler.registry import HostInts, HostSizes, op
from onnxide.compiler.sizes import Size, ceil_div, clamp, equal, less, less_equal, maximum, select
from onnxide.compiler.tensor import Arrival, Tensor, View, is_static, literal
from onnxide.compiler.views import FOLD_LIMIT, axis_index, broadcast_shape, broadcast_to, narrow
from onnxide.kernels.movement import concat, gather


@op(since=4)
def Concat(*parts: Tensor, axis: int) -> Tensor:
    source = parts[0].base if isinstance(parts[0], View) else parts[0]
    return concat(parts, axis, growing=0 in current().kept and isinstance(source, Arrival))


@op()
def Gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return gather(x, indices, axis)


@op()
def Slice(
    x: Tensor,
    starts: HostSizes,
    ends: HostSizes,
    axes: HostInts | None = None,
    steps: HostSizes | None = None,
) -> Tensor:
    chosen = range(len(starts)) if axes is None else [axis_index(axis, x.rank) for axis in axes]
    strides: list[Size] = [1] * len(starts) if steps is None else steps
    lengths = {len(starts), len(ends), len(chosen), len(set(chosen)), len(strides)}
    require(
        len(lengths) == 1, "starts, ends, axes and steps must be equally long, with no axis twice"
    )
    for axis, start, end, step in zip(chosen, starts, ends, strides, strict=True):
        extent = x.shape[axis_index(axis, x.rank)]
        require(1 - equal(step, 0), "a step cannot be 0")
        first, last = (select(less(bound, 0), bound + extent, bound) for bound in (start, end))
        if decide(less(0, step)):
            first = clamp(first, 0, extent)
            count = ceil_div(maximum(clamp(last, 0, extent) - first, 0), clamp(step, 1, 2**31))
        else:
            first = clamp(first, 0, extent - 1)
            count = ceil_div(
                maximum(first - clamp(last, -1, extent - 1), 0), clamp(-step, 1, 2**31)
            )
        x = narrow(x, axis, first, count, clamp(step, -(2**31), 2**31))
    return x


def _expanded(x: Tensor, shape: tuple[Size, ...]) -> Tensor:
    for extent in shape:
        require(less_equal(0, extent), f"the shape {list(shape)} has a negative size")
    lazy = broadcast_to(x, shape)
    if x.host is not None and is_static(shape) and less_equal(lazy.size, FOLD_LIMIT // 16):
        return literal(np.broadcast_to(x.host, shape), x.dtype)  # type: ignore[arg-type]
    return lazy


@op(since=8)
def Expand(x: Tensor, shape: HostSizes) -> Tensor:
    return _expanded(x, broadcast_shape(x.shape, shape))


@op(since=9)
def ConstantOfShape(shape: HostSizes, *, value: np.ndarray | None = None) -> Tensor:  # type: ignore[type-arg]
    fill = np.float32(0) if value is None else value.reshape(())
    return _expanded(literal(fill), tuple(shape))
