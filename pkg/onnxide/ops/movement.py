"""Operators that cut, join, repeat and pad tensors."""

from __future__ import annotations

import numpy as np

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, once, per_element
from onnxide.ir.context import current
from onnxide.ir.elementwise import cast
from onnxide.ir.guards import decide, present, require
from onnxide.ir.nodes import Input, Tensor, View, literal
from onnxide.ir.symbolic import (
    Size,
    any_of,
    ceil_div,
    clamp,
    divides,
    equal,
    less,
    less_equal,
    maximum,
    select,
)
from onnxide.ir.views import axis_index, broadcast_shape, memory_order, narrow
from onnxide.kernels.movement.rearrange import (
    as_scalar,
    checked_shape,
    concat,
    expand,
    folds,
    pad,
    zero,
)
from onnxide.ops.registry import HostInts, HostSizes, UniformTensor, op


def _without_misfits(parts: tuple[Tensor, ...], axis: int) -> tuple[Tensor, ...]:
    """Like torch.cat and onnxruntime, pass over an empty operand whose other sizes differ."""
    pattern = next((part for part in parts if present(part.size)), parts[0])
    axis = axis_index(axis, pattern.rank)

    def is_skipped(part: Tensor) -> bool:
        if part.rank != pattern.rank:
            return decide(equal(part.size, 0))
        pairs = enumerate(zip(part.shape, pattern.shape, strict=True))
        differs = any(present(a) != present(b) for other, (a, b) in pairs if other != axis)
        return differs and decide(equal(part.shape[axis], 0))

    return tuple(part for part in parts if part is pattern or not is_skipped(part))


@op(since=4)
def Concat(*parts: Tensor, axis: int) -> Tensor:
    parts = _without_misfits(parts, axis)
    source = parts[0].base if isinstance(parts[0], View) else parts[0]
    return concat(parts, axis, growing=0 in current().kept and isinstance(source, Input))


@op(since=2)
def Split(
    x: Tensor,
    split: HostSizes | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    outputs: int,
) -> tuple[Tensor, ...]:
    extent = x.shape[axis_index(axis, x.rank)]
    require(num_outputs in (None, outputs), f"num_outputs is {num_outputs}, not {outputs}")
    if split:
        require(num_outputs is None, "split and num_outputs cannot both be given")
        require(len(split) == outputs, f"split has {len(split)} sizes for {outputs} outputs")
        require(equal(sum(split, 0), extent), f"the sizes {split} do not add up to {extent}")
    elif num_outputs is None or extent % outputs == 0:
        require(divides(outputs, extent), f"{extent} cannot be split into {outputs} equal parts")
        split = [extent // outputs] * outputs
    else:
        most = ceil_div(extent, outputs)
        split = [most] * (outputs - 1) + [extent - most * (outputs - 1)]
    parts = []
    start: Size = 0
    for count in split:
        require(less_equal(0, count), f"{extent} cannot be split into parts of {split}")
        parts.append(narrow(x, axis, start, count))
        start = start + count
    return tuple(parts)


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
            # onnxruntime takes the largest int32 or int64 for "no end" in either direction.
            last = select(any_of(equal(end, 2**31 - 1), less(2**62, end)), -1, last)
            count = ceil_div(
                maximum(first - clamp(last, -1, extent - 1), 0), clamp(-step, 1, 2**31)
            )
        x = narrow(x, axis, first, count, clamp(step, -(2**31), 2**31))
    return x


@op(since=8)
def Expand(x: Tensor, shape: HostSizes) -> Tensor:
    return expand(x, broadcast_shape(x.shape, shape))


@op(since=6)
def Tile(x: Tensor, repeats: HostSizes) -> Tensor:
    require(len(repeats) == x.rank, f"expected {x.rank} repeats, got {len(repeats)}")
    for count in repeats:
        require(less_equal(0, count), f"the repeats {repeats} cannot be negative")
    shape = checked_shape([n * count for n, count in zip(x.shape, repeats, strict=True)], x.dtype)
    if x.host is not None and folds(shape):
        return literal(np.tile(x.host, [present(count) for count in repeats]), x.dtype)
    return per_element("movement/tile.wgsl", shape, x.dtype, order=memory_order(x), x=x)


def _chosen_axes(axes: list[int] | None, rank: int) -> list[int]:
    chosen = [axis_index(axis, rank) for axis in (range(rank) if axes is None else axes)]
    require(len(set(chosen)) == len(chosen), f"the axes {axes} repeat")
    return chosen


@op(since=2)
def Pad(
    x: Tensor,
    pads: HostSizes,
    value: UniformTensor | None = None,
    axes: HostInts | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    chosen = _chosen_axes(axes, x.rank)
    require(len(pads) == 2 * len(chosen), f"expected {2 * len(chosen)} pads, got {len(pads)}")
    before: list[Size] = [0] * x.rank
    after = list(before)
    for i, axis in enumerate(chosen):
        before[axis], after[axis] = pads[i], pads[i + len(chosen)]
    if value is None or value.size == 0:
        return pad(x, before, after, mode)
    return pad(x, before, after, mode, cast(as_scalar(value, "the fill value"), x.dtype))


@op(since=18)
def CenterCropPad(x: Tensor, shape: HostSizes, *, axes: list[int] | None = None) -> Tensor:
    chosen = _chosen_axes(axes, x.rank)
    require(len(shape) == len(chosen), f"expected {len(chosen)} sizes, got {len(shape)}")
    before: list[Size] = [0] * x.rank
    after = list(before)
    for axis, extent in zip(chosen, shape, strict=True):
        growth = extent - x.shape[axis]
        # An odd element is added or removed at the end.
        before[axis] = select(less(growth, 0), -(-growth // 2), growth // 2)
        after[axis] = growth - before[axis]
    return pad(x, before, after)


@op(since=14)
def Trilu(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    require(x.rank >= 2, "the input needs at least two axes")
    k = zero(dtypes.INT64) if k is None else cast(as_scalar(k, "k"), dtypes.INT64)
    return per_element(
        "movement/triangle.wgsl", x.shape, x.dtype, cost=1, x=once(x), k=k, upper=bool(upper)
    )


@op(since=10)
def ReverseSequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    require({batch_axis, time_axis} == {0, 1}, "batch_axis and time_axis must be 0 and 1")
    require(x.rank >= 2, "the input needs at least two axes")
    batch = x.shape[batch_axis]
    require(lengths.rank == 1 and equal(lengths.size, batch), f"expected {batch} lengths")
    return per_element(
        "movement/reverse_sequence.wgsl",
        x.shape,
        x.dtype,
        x=once(x),
        lengths=cast(lengths, dtypes.INT64),
        time_axis=time_axis,
        out_of_range=Fault("a sequence length is out of range"),
    )
