"""Operators that choose elements by their values. All but TopK read one count back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, launch, per_element, u32
from onnxide.errors import UnsupportedError
from onnxide.ir.context import target
from onnxide.ir.elementwise import apply, cast
from onnxide.ir.guards import require, same_shape
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.outcomes import Outcome
from onnxide.ir.symbolic import Size, all_of, ceil_div, clamp, less_equal, minimum, product
from onnxide.ir.views import axis_index, move_axis, narrow, permute, reshape
from onnxide.kernels.movement.on_host import decided, is_sortable, sort
from onnxide.kernels.movement.rearrange import as_scalar, concat, iota, take, zero
from onnxide.kernels.movement.scatter import claims
from onnxide.kernels.reduce.rounds import in_rounds
from onnxide.kernels.reduce.scan import compact, ranks
from onnxide.kernels.reduce.sort import argsort, sort_keys, sorting_order, top_few
from onnxide.ops.registry import HostSize, HostSizes, UniformTensor, op


@op()
def TopK(
    x: Tensor, k: HostSize, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    del sorted  # Any order will do without it, so the result is always sorted.
    axis = axis_index(axis, x.rank)
    length = x.shape[axis]
    require(all_of(less_equal(0, k), less_equal(k, length)), f"k is {k}, not from 0 to {length}")
    if is_sortable(x, axis):
        ordered, sources = sort(x, axis, descending=bool(largest))
        return narrow(ordered, axis, 0, k), narrow(sources, axis, 0, k)
    lines = move_axis(x, axis, -1)
    rows = product(lines.shape[:-1])

    def restore(matrix: Tensor) -> Tensor:
        return move_axis(reshape(matrix, (*lines.shape[:-1], k)), -1, axis)

    if few := top_few(reshape(lines, (rows, length)), k, descending=bool(largest)):
        return restore(few[0]), restore(few[1])
    places = argsort(sort_keys(reshape(lines, (rows, length, 1)), descending=bool(largest)), k)
    row_starts = apply("mul", reshape(iota(rows, dtypes.UINT32), (rows, 1)), length)
    values = take(reshape(lines, (x.size,)), apply("add", places, row_starts))
    return restore(values), restore(cast(places, dtypes.INT64))


def _coordinates(positions: Tensor, extents: Sequence[Size]) -> Tensor:
    shape = (len(extents), positions.size)
    return per_element(
        "movement/coordinates.wgsl",
        shape,
        dtypes.INT64,
        cost=2,
        positions=positions,
        extents=u32(extents),
    )


@op(since=9)
def NonZero(x: Tensor) -> Outcome:
    # As in onnxruntime and NumPy, a scalar counts as a vector of one.
    mask = reshape(cast(x, dtypes.BOOL), x.shape or (1,))
    fixed = decided(mask)
    if fixed is not None:
        return literal(np.argwhere(fixed).T, dtypes.INT64)
    return compact(mask, lambda positions: _coordinates(positions, mask.shape))


@op(since=9)
def Compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Outcome:
    require(condition.dtype is dtypes.BOOL and condition.rank == 1, "expected a vector of bools")
    if not x.dtype.kind:
        raise UnsupportedError(f"{x.dtype} tensors cannot be held on the GPU")
    source = reshape(x, (x.size,)) if axis is None else x
    along = axis_index(axis or 0, source.rank)
    mask = narrow(condition, 0, 0, minimum(condition.size, source.shape[along]))
    fixed = decided(mask)
    if fixed is not None:
        return take(source, literal(np.flatnonzero(fixed), dtypes.UINT32), along)
    return compact(mask, lambda positions: take(source, positions, along))


def _inverted(permutation: Tensor) -> Tensor:
    return apply("sub", claims(permutation, permutation.size), 1)


@op(since=11)
def Unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> Outcome:
    source = reshape(x, (x.size,)) if axis is None else x
    along = axis_index(axis or 0, source.rank)
    slices = move_axis(source, along, 0)
    items, values = slices.shape[0], product(slices.shape[1:])
    keys = sort_keys(reshape(slices, (1, items, values)))
    ordering = reshape(argsort(keys), (items,))
    is_new = per_element(
        "reduce/differs_from_previous.wgsl",
        (items,),
        dtypes.BOOL,
        cost=16,
        keys=keys,
        ordering=ordering,
    )

    def finish(starts: Tensor) -> Outcome:
        # The sort is stable, so each run of equal items starts with their first occurrence.
        firsts = take(ordering, starts)
        bounds = concat([starts, literal([items], dtypes.UINT32)], 0)
        counts = apply("sub", narrow(bounds, 0, 1, starts.size), starts)
        inverse = take(apply("sub", ranks(is_new), 1), _inverted(ordering))
        if not sorted:
            by_place = sorting_order(firsts)
            firsts, counts = take(firsts, by_place), take(counts, by_place)
            inverse = take(_inverted(by_place), inverse)
        numbers = (cast(each, dtypes.INT64) for each in (firsts, inverse, counts))
        return take(source, firsts, along), *numbers

    return compact(is_new, finish, ordering, ranks(is_new))


def _threshold(x: Tensor | None) -> Tensor | None:
    return None if x is None or x.size == 0 else as_scalar(cast(x, dtypes.FLOAT32), "a threshold")


@op(since=10)
def NonMaxSuppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_boxes_per_class: HostSizes | None = None,
    iou_threshold: UniformTensor | None = None,
    score_threshold: UniformTensor | None = None,
    *,
    center_point_box: int = 0,
) -> Outcome:
    require(boxes.rank == scores.rank == 3, "the boxes and scores need three axes")
    require(boxes.dtype.kind == scores.dtype.kind == "f32", "the boxes and scores must be float32")
    require(center_point_box in (0, 1), "center_point_box must be 0 or 1")
    batch, classes, count = scores.shape
    require(same_shape(boxes.shape, (batch, count, 4)), f"expected boxes of {[batch, count, 4]}")
    limits = max_output_boxes_per_class or [0]
    require(len(limits) == 1, "max_output_boxes_per_class must be one value")
    rows, most = batch * classes, clamp(limits[0], 0, count)
    threads, block = target().threads, min(target().threads, 32)
    y = Output((rows, most), dtypes.UINT32, zeroed=True)
    params = {
        "boxes": boxes,
        "scores": reshape(scores, (rows, count)),
        "ranking": argsort(sort_keys(reshape(scores, (rows, count, 1)), descending=True)),
        "most_overlap": _threshold(iou_threshold) or zero(dtypes.FLOAT32),
        "least_score": _threshold(score_threshold),
        "classes": u32(classes),
        "zero": u32(0),
        "centred": bool(center_point_box),
        "block": block,
        "y": y,
        "counts": Output((rows,), dtypes.UINT32, zeroed=True),
    }
    step = Pass("reduce/suppress.wgsl", rows * minimum(most, 1), threads, params)
    step = in_rounds(step, ceil_div(count, block), 32 * block * most, rows)
    selected = reshape(launch(y, step), (rows * most,))

    def finish(positions: Tensor) -> Tensor:
        owners = narrow(_coordinates(positions, (batch, classes, most)), 0, 0, 2)
        numbers = cast(apply("sub", take(selected, positions), 1), dtypes.INT64)
        return permute(concat([owners, reshape(numbers, (1, positions.size))], 0), (1, 0))

    return compact(cast(selected, dtypes.BOOL), finish, selected)
