"""Movement that needs no kernel: reshapes, transposes, slices and broadcasts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from onnxide.dtypes import DType
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.guards import decide, present, require
from onnxide.ir.nodes import (
    Alias,
    Runs,
    Tensor,
    View,
    count_of,
    intern,
    is_static,
    literal,
    storage_root,
    unwrap,
)
from onnxide.ir.symbolic import (
    Expr,
    Shape,
    Size,
    any_of,
    equal,
    exact_quotient,
    less,
    less_equal,
    memoised,
    select,
)

FOLD_LIMIT = 4096
"""The most elements that folding on the host may produce."""


@memoised
def row_major(shape: Shape) -> Shape:
    strides: list[Size] = []
    step: Size = 1
    for extent in reversed(shape):
        strides.append(0 if extent == 1 else step)
        step = step * extent
    return tuple(reversed(strides))


def layout(x: Tensor) -> tuple[Tensor, Shape, Size]:
    """The tensor under `x`, and the strides and offset that address it."""
    return (x.base, x.strides, x.offset) if type(x) is View else (x, row_major(x.shape), 0)


def view(base: Tensor, shape: Sequence[Size], strides: Sequence[Size], offset: Size = 0) -> Tensor:
    """A strided window on the row-major elements of `base`. Strides may be zero or negative."""
    shape = tuple(shape)
    return _view(unwrap(base), shape, _canonical(shape, tuple(strides)), offset)


def _view(base: Tensor, shape: Shape, strides: Shape, offset: Size) -> Tensor:
    """`base` must not be a reshape, and an axis of 1 must have a stride of 0."""
    if shape == base.shape and offset == 0 and strides == row_major(shape):
        return base
    if not base.dtype.kind:
        raise UnsupportedError(f"{base.dtype} tensors cannot be held on the GPU")
    if type(base) is View and (through := _through(base.runs, shape, strides, offset)):
        return _view(base.base, shape, through[0], base.offset + through[1])
    return intern((base, shape, strides, offset), View, base, shape, strides, offset)


@memoised
def _through(runs: Runs, shape: Shape, strides: Shape, offset: Size) -> tuple[Shape, Size] | None:
    """The strides and offset of a view of a view as one, if no axis carries from run to run."""
    extents = tuple(extent for extent, _ in runs)
    weights, reach = row_major(extents), cast("list[Size]", [0] * len(runs))
    found: list[Size] = []
    # The offset is like an axis of two, at its second place.
    for extent, stride in (*zip(shape, strides, strict=True), (2, offset)):
        if stride == 0:
            found.append(0)
            continue
        counts = enumerate(exact_quotient(stride, weight) for weight in weights)
        run, count = next(((i, n) for i, n in counts if n is not None), (0, -1))
        if less_equal(0, count) != 1:
            return None
        reach[run] = reach[run] + (extent - 1) * count
        found.append(count * runs[run][1])
    if all(less(reached, extent) == 1 for reached, extent in zip(reach[1:], extents[1:])):
        return tuple(found[:-1]), found[-1]
    return None


@memoised
def _canonical(shape: Shape, strides: Shape) -> Shape:
    return tuple([0 if n == 1 else step for n, step in zip(shape, strides, strict=True)])


def axis_index(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    shape = tuple(shape)
    if shape == x.shape:
        return x
    size = count_of(shape)
    if size != x.size and not decide(equal(size, x.size)):
        raise ModelError(f"cannot reshape {list(x.shape)} to {list(shape)}")
    if x.host is not None and is_static(shape):
        return literal(x.host.reshape(cast("tuple[int, ...]", shape)), x.dtype)
    source = unwrap(x)
    if type(source) is View and size == x.size:
        strides = restride(source.runs, shape)
        if strides is not None:
            return _view(source.base, shape, strides, source.offset)
    return _view(source, shape, row_major(shape), 0)


@memoised
def restride(runs: Runs, shape: Shape) -> Shape | None:
    """Strides for `shape`, if each of its axes lies within one run."""
    rest = list(runs)
    strides: list[Size] = []
    left: Size | None = 1
    step: Size = 0
    for extent in reversed(shape):
        if extent != 1 and left == 1:
            if not rest:
                return None
            left, step = rest.pop()
        left = exact_quotient(cast("Size", left), extent)
        if left is None:
            return None
        strides.append(0 if extent == 1 else step)
        step = step * extent
    return tuple(reversed(strides))


def rebased(x: View, base: Tensor) -> Tensor:
    """The window that `x` is, on another tensor. It stays one view where it can."""
    base = unwrap(base)
    if type(base) is View:
        if order := tuple(range(x.rank)) if x.flat else memory_order(x):
            return permute(reshape(base, [x.shape[axis] for axis in order]), inverse(order))
        if through := _through(base.runs, x.shape, x.strides, x.offset):
            return View(base.base, x.shape, through[0], base.offset + through[1])
    return View(base, x.shape, x.strides, x.offset)


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    base, strides, offset = layout(x)
    shape, strides = _permuted(x.shape, strides, tuple(order))
    if x.host is not None:
        return literal(x.host.transpose(order), x.dtype)
    return _view(base, shape, strides, offset)


@memoised
def _permuted(shape: Shape, strides: Shape, order: tuple[int, ...]) -> tuple[Shape, Shape]:
    if sorted(order) != list(range(len(shape))):
        raise ModelError(f"{list(order)} is not a permutation of {len(shape)} axes")
    return tuple([shape[axis] for axis in order]), tuple([strides[axis] for axis in order])


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return _inverse(tuple(order))


@memoised
def _inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(destination % x.rank, order.pop(source))
    return permute(x, order)


def unsqueeze(x: Tensor, axis: int) -> Tensor:
    axis = axis_index(axis, x.rank + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def narrow(x: Tensor, axis: int, start: Size, count: Size, step: Size = 1) -> Tensor:
    """`count` elements along `axis`. The caller keeps free sizes within bounds."""
    axis = axis_index(axis, x.rank)
    extent = x.shape[axis]
    if type(start) is int and type(count) is int and type(step) is int and type(extent) is int:
        last = start + (count - 1) * step
        if count > 0 and not (0 <= start < extent and 0 <= last < extent):
            raise ModelError(f"{x} has no elements {start} to {last} along axis {axis}")
    if x.host is not None and isinstance(start, int) and is_static((count, step)):
        picks = start + np.arange(cast("int", count)) * cast("int", step)
        return literal(x.host.take(picks, axis), x.dtype)
    base, strides, offset = layout(x)
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    stepped = (*strides[:axis], strides[axis] * step, *strides[axis + 1 :])
    return view(base, shape, stepped, offset + start * strides[axis])


def broadcast_extent(a: Size, b: Size) -> Size:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if not isinstance(b, Expr) or (isinstance(a, Expr) and b.id < a.id):
        a, b = b, a  # The fixed or older size leads: later arithmetic cancels against it.
    message = f"sizes {a} and {b} cannot be broadcast together"
    first, second = present(a), present(b)
    if isinstance(a, Expr) and isinstance(b, Expr):
        if (a.from_data or b.from_data) and first == second == 1:
            require(any_of(equal(a, b), equal(a, 1), equal(b, 1)), message)
            return select(equal(a, 1), b, a)
        if first == 1 and second != 1:
            a, b = b, a
    require(equal(a, b) if first == second else any_of(equal(a, b), equal(b, 1)), message)
    return a


def broadcast_shape(*shapes: Sequence[Size]) -> Shape:
    result = tuple(shapes[0])
    for shape in shapes:
        if shape != result and not _repeats_to(tuple(shape), result):
            rank = max(len(result), len(shape))
            a, b = [(1,) * (rank - len(each)) + tuple(each) for each in (result, shape)]
            result = tuple(map(broadcast_extent, a, b))
    return result


def broadcast_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """`x` repeated to `shape`. Always lazy, even for a host tensor."""
    shape = tuple(shape)
    if shape == x.shape:
        return x
    if x.rank > len(shape):
        raise ModelError(f"{list(x.shape)} cannot be broadcast to {list(shape)}")
    if not _repeats_to(x.shape, shape):
        x = _match_extents(x, shape[len(shape) - x.rank :])
    base, strides, offset = layout(x)
    return _view(base, shape, (0,) * (len(shape) - x.rank) + strides, offset)


@memoised
def _repeats_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target))
    return len(shape) <= len(target) and all(have in (1, want) for have, want in pairs)


def _match_extents(x: Tensor, target: Shape) -> Tensor:
    """Settle the axes on which `x` and `target` differ as expressions."""
    equalled, open_axes = list(x.shape), []
    for axis, (have, want) in enumerate(zip(x.shape, target, strict=True)):
        if have in (1, want):
            continue
        either = isinstance(want, Expr) and want.from_data and present(want) == 1
        if present(have) == present(want) and not either:
            decide(equal(have, want))
            equalled[axis] = want
        else:
            message = f"{list(x.shape)} cannot be broadcast to {list(target)}"
            require(any_of(equal(have, want), equal(have, 1)), message)
            open_axes.append(axis)
    if not isinstance(x, View) or x.flat:
        # Under the guards this is a reshape, and writing it as one keeps element-wise work fused.
        x = reshape(x, equalled)
    base, strides, offset = layout(x)
    for axis in open_axes:
        equalled[axis] = target[axis]
    strides = tuple(
        select(equal(x.shape[axis], 1), 0, stride) if axis in open_axes else stride
        for axis, stride in enumerate(strides)
    )
    return view(base, equalled, strides, offset)


def memory_order(x: Tensor) -> tuple[int, ...] | None:
    """The axes from outermost to innermost, if `x` is a transpose of all that lies under it."""
    if type(x) is not View or x.flat or x.offset != 0 or x.size != x.base.size:
        return None
    return _order_of(x.shape, x.strides)


@memoised
def _order_of(shape: Shape, strides: Shape) -> tuple[int, ...] | None:
    left = [axis for axis, extent in enumerate(shape) if extent != 1]
    order: list[int] = []
    step: Size = 1
    while left:
        axis = next((axis for axis in left if strides[axis] == step), None)
        if axis is None:
            return None
        left.remove(axis)
        order.append(axis)
        step = step * shape[axis]
    return (*(axis for axis, extent in enumerate(shape) if extent == 1), *reversed(order))


def reinterpret(x: Tensor, dtype: DType, shape: Sequence[Size]) -> Tensor:
    """The packed bytes of `x` as another type. This gives `x` a buffer, in row-major order."""
    base, shape = storage_root(x), tuple(shape)
    return intern((base, dtype, shape), Alias, base, shape, dtype)


def contiguous(x: Tensor) -> Tensor:
    """`x` in a buffer of its own order. For a constant that is a repacking, done once."""
    return reinterpret(x, x.dtype, x.shape)
