"""Kernels in which a team of threads works on each row: reductions, softmax and norms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen import wgsl_library
from onnxide.codegen.dispatch import Output, Pass, f32, launch, once, u32, vector, worth_baking
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.context import per_target, target
from onnxide.ir.elementwise import apply, cast, retype, scalar
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import (
    Expr,
    Size,
    all_of,
    ceil_div,
    exact_quotient,
    less,
    maximum,
    minimum,
    product,
    real,
    select,
)
from onnxide.ir.views import axis_index, inverse, memory_order, permute, reshape

_IDENTITY = {"add": "zero", "mul": "one", "max": "lowest", "min": "highest"}
_LONG_ROW = 1 << 14


class Rows(NamedTuple):
    """A tensor seen as a matrix, with the axes to work along gathered in its columns."""

    matrix: Tensor
    order: tuple[int, ...]
    shape: tuple[Size, ...]
    axes: tuple[int, ...]

    def restore(self, result: Tensor, *, reduced: bool) -> Tensor:
        """A result for each element, or for each row, with the original axes."""
        shape = [1 if reduced and axis in self.axes else self.shape[axis] for axis in self.order]
        return permute(reshape(result, shape), inverse(self.order))


class Mean(NamedTuple):
    """Tags a mean, which a norm that is spelled out in nodes starts from."""

    matrix: Tensor


class Softmax(NamedTuple):
    """Tags a softmax, which may turn out to be part of attention."""

    matrix: Tensor


class RootMeanSquare(NamedTuple):
    """Tags a norm without centring, which a product may take over."""

    matrix: Tensor
    epsilon: float


def as_rows(x: Tensor, axes: Sequence[int]) -> tuple[Rows, bool]:
    """`x` as rows, and whether neighbours in memory belong to different rows."""
    chosen = tuple(sorted({axis_index(axis, x.rank) for axis in axes}))
    if len(chosen) != len(axes):
        raise ModelError(f"the axes {list(axes)} repeat")
    memory = memory_order(x) or tuple(range(x.rank))
    kept = [axis for axis in memory if axis not in chosen]
    order = (*kept, *(axis for axis in memory if axis in chosen))
    count = product(x.shape[axis] for axis in kept)
    matrix = reshape(permute(x, order), (count, product(x.shape[axis] for axis in chosen)))
    innermost = [axis for axis in memory if x.shape[axis] != 1][-1:]
    return Rows(matrix, order, x.shape, chosen), bool(innermost) and innermost[0] not in chosen


def _threads() -> int:
    return min(target().tuning.row_threads, target().threads)


def team_size(rows: Size, length: Size, *, strided: bool) -> Size:
    """Threads a row: a power of two, more for long rows and for few. It travels as a uniform."""
    return _team_size(rows, length, strided)


@per_target
def _team_size(rows: Size, length: Size, strided: bool) -> Size:
    team: Size = 1
    size = 2
    while size <= _threads() // (8 if strided else 1):
        few = less(rows * (size // 2), target().tuning.busy_threads)
        worthwhile = all_of(less(size * 2, length + 1), few if strided or size > 32 else 1)
        team = select(worthwhile, size, team)
        size *= 2
    return team


def rows_pass(
    template: str, rows: Size, team: Size, *, strided: bool, when: Size = 1, **params: Any
) -> Pass:
    """A pass of a template that extends rows.wgsl."""
    threads = _threads()
    params |= {"rows": u32(rows), "team": u32(team), "strided": strided}
    return Pass(template, ceil_div(rows, threads // team), threads, params, when)


def reduce(x: Tensor, axes: Sequence[int], function: str, *, keepdims: bool = True) -> Tensor:
    """Combine along `axes` with the library's add, mul, max or min. Narrow floats give float32."""
    wgsl_library.check_call(f"{function}_{x.dtype.kind}", [x.dtype] * 2)
    view, strided = as_rows(x, axes)
    rows, length = view.matrix.shape
    dtype = dtypes.FLOAT32 if x.dtype.kind == "f32" else x.dtype
    y = Output((rows,), dtype)
    shared = {"combine": function, "identity": _IDENTITY[function]}

    def step(source: Any, target: Any, slices: Size, each: Size, when: Size, across: bool) -> Pass:
        team = team_size(rows * slices, each, strided=across)
        params = {"x": source, "y": target, "slices": u32(slices), "each": u32(each), **shared}
        return rows_pass(
            "reduce/reduce.wgsl", rows * slices, team, strided=across, when=when, **params
        )

    # A few long rows cannot fill the GPU, so they are cut into slices and reduced twice.
    split = all_of(less(rows, 256), less(_LONG_ROW // (16 if strided else 1), length))
    passes = [step(once(view.matrix), y, 1, length, 1 - split, strided)]
    if split != 0:
        slices = maximum(minimum(ceil_div(length, 256 if strided else 4096), 512), 1)
        sums = Output((rows, slices), dtype, fuse=False)
        flat = sums.target((rows * slices,))
        passes.append(
            step(once(view.matrix), flat, slices, ceil_div(length, slices), split, strided)
        )
        passes.append(step(sums, y, 1, slices, split, False))
    result = view.restore(launch(y, *passes), reduced=True)
    return result if keepdims else drop_axes(result, view.axes)


def drop_axes(x: Tensor, axes: Sequence[int]) -> Tensor:
    dropped = {axis % x.rank for axis in axes}
    return reshape(x, [extent for axis, extent in enumerate(x.shape) if axis not in dropped])


def mean(x: Tensor, axes: Sequence[int], *, keepdims: bool = True) -> Tensor:
    """The mean along `axes`, in the type of `x`."""
    view, _ = as_rows(x, axes)
    total = reshape(permute(reduce(x, axes, "add"), view.order), view.matrix.shape[:1])
    count = product(x.shape[axis] for axis in axes)
    if x.dtype.kind == "f32":
        result = apply("div", total, scalar(real("round32", count), total.dtype))
        result.tag = Mean(view.matrix)
        result = retype(result, x.dtype)
    else:
        result = apply("div", total, cast(literal(count, dtypes.INT64), x.dtype))
    result = view.restore(result, reduced=True)
    return result if keepdims else drop_axes(result, axes)


def _whole_rows(
    template: str,
    x: Tensor,
    axes: Sequence[int],
    tag: Callable[[Tensor], object] | None,
    **params: Any,
) -> Tensor:
    """A kernel that reads each row a few times, and writes a row. `tag` gets the rows."""
    if x.dtype.kind != "f32":
        raise UnsupportedError(f"the GPU computes this in float32, and cannot take {x.dtype}")
    view, strided = as_rows(x, axes)
    rows, length = view.matrix.shape
    lanes = 4 if not strided and exact_quotient(length, 4) is not None else 1
    cached, most = 0, target().tuning.row_registers
    if isinstance(length, Expr) or strided or not length or not most:
        team = team_size(rows, length // lanes, strided=strided)
    else:
        # A row of fixed length stays in registers, and is read from memory once.
        team = min(1 << (max(length // lanes // 4, 1) - 1).bit_length(), _threads())
        cached = -(-length // lanes // team)
    y = Output((rows, length), x.dtype)
    source = vector(view.matrix, lanes, reread=not 0 < cached <= most)
    params |= {"x": source, "y": y.target(lanes=lanes), "cached": cached * (cached <= most)}
    step = rows_pass(template, rows, team, strided=strided, **params)
    result = launch(y, step._replace(bake=bool(cached) and worth_baking(64 * rows * length)))
    result.tag = tag and tag(view.matrix)
    return view.restore(result, reduced=False)


def softmax(x: Tensor, axis: int, *, log: bool = False) -> Tensor:
    return _whole_rows("reduce/softmax.wgsl", x, [axis], None if log else Softmax, log=log)


def normalize(
    x: Tensor, axes: Sequence[int], epsilon: float, *, centre: bool = True, when: Size = 1
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon)`, or without `centre`, `x` over its root mean square.

    A scale and a bias applied to the result fuse into its writes. Unless `when` holds, the
    result must not be read.
    """
    tag = None if centre else partial(RootMeanSquare, epsilon=epsilon)
    params = {"epsilon": f32(epsilon), "centre": centre, "when": when}
    return _whole_rows("reduce/normalize.wgsl", x, axes, tag, **params)
