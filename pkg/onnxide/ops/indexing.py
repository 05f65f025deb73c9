"""Operators that read or write at indices. An index that is out of range makes the run raise."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, once, per_element
from onnxide.ir.elementwise import apply, cast, full
from onnxide.ir.guards import require, same_shape, specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import less_equal, maximum, product
from onnxide.ir.views import axis_index, memory_order, reshape
from onnxide.kernels.movement.on_host import is_short, pick
from onnxide.kernels.movement.rearrange import fixed_values, gather, take
from onnxide.kernels.movement.scatter import element_positions, scatter, tuple_positions
from onnxide.ops.registry import op


@op()
def Gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    if is_short(x) and is_short(indices) and fixed_values(indices) is None:
        return pick(x, indices, axis)
    return gather(x, indices, axis)


def _along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    axis = axis_index(axis, x.rank)
    require(indices.rank == x.rank, "the indices must have the rank of the data")
    for other, (have, most) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if other != axis:
            require(less_equal(have, most), f"the indices are larger than the data on axis {other}")
    return element_positions(indices, x.shape, axis)


@op(since=11)
def GatherElements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return take(reshape(x, (x.size,)), _along_axis(x, indices, axis))


@op(since=9, name="Scatter")
@op(since=11)
def ScatterElements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    require(same_shape(indices.shape, updates.shape), "the indices and updates differ in shape")
    positions = reshape(_along_axis(x, indices, axis), (indices.size,))
    column, changes = reshape(x, (x.size, 1)), reshape(updates, (indices.size, 1))
    return reshape(scatter(column, positions, changes, reduction), x.shape)


def _by_tuples(x: Tensor, indices: Tensor, batch_dims: int) -> tuple[Tensor, Tensor, int]:
    """`x` as a matrix, the rows that the tuples name, and the number of axes that name a row."""
    require(0 <= batch_dims < indices.rank, f"the indices need more than {batch_dims} axes")
    depth = specialize(indices.shape[-1], "the length of a tuple sets the rank")
    named = batch_dims + depth
    require(named <= x.rank, f"the data has too few axes for tuples of {depth} indices")
    batch = indices.shape[:batch_dims]
    require(same_shape(batch, x.shape[:batch_dims]), "the data and indices differ in a batch axis")
    tuples = reshape(indices, (product(batch), product(indices.shape[batch_dims:-1]), depth))
    positions = tuple_positions(tuples, x.shape[batch_dims:named])
    matrix = reshape(x, (product(x.shape[:named]), product(x.shape[named:])))
    return matrix, reshape(positions, (positions.size,)), named


@op(since=11)
def GatherND(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    matrix, positions, named = _by_tuples(x, indices, batch_dims)
    rows = reshape(matrix, (matrix.shape[0], *x.shape[named:])) if x.rank == named + 2 else matrix
    return reshape(take(rows, positions), (*indices.shape[:-1], *x.shape[named:]))


@op(since=11)
def ScatterND(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    matrix, positions, named = _by_tuples(x, indices, 0)
    expected = [*indices.shape[:-1], *x.shape[named:]]
    require(same_shape(updates.shape, expected), f"the updates must have the shape {expected}")
    rows = reshape(updates, (positions.size, matrix.shape[1]))
    return reshape(scatter(matrix, positions, rows, reduction), x.shape)


@op(since=24)
def TensorScatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    axis = axis_index(axis, cache.rank)
    require(axis > 0, "the axis cannot be the batch axis")
    require(mode in ("linear", "circular"), f"the mode {mode!r} is not linear or circular")
    others = [(*x.shape[:axis], *x.shape[axis + 1 :]) for x in (cache, update)]
    alike = update.dtype is cache.dtype and update.rank == cache.rank and same_shape(*others)
    require(alike, f"the update may differ from the cache only in the size of axis {axis}")
    batch, room = cache.shape[0], cache.shape[axis]
    require(less_equal(update.shape[axis], room), "the update is longer than the cache")
    starts = full((batch,), 0, dtypes.INT64) if starts is None else cast(starts, dtypes.INT64)
    require(same_shape(starts.shape, (batch,)), f"expected {batch} write indices")
    fault = None
    if mode == "circular":
        starts = apply("mod", starts, maximum(room, 1))
    else:
        fault = Fault("a write index is out of range: the update does not fit in the cache")
    return per_element(
        "movement/cache_update.wgsl",
        cache.shape,
        cache.dtype,
        order=memory_order(cache),
        cache=once(cache),
        update=once(update),
        starts=starts,
        axis=axis,
        out_of_range=fault,
    )
