"""Kernels in which a team of threads works on each row: reductions, softmax and norms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, f32, launch, u32, vector, worth_baking
from onnxide.errors import ModelError
from onnxide.ir.context import per_target, target
from onnxide.ir.elementwise import apply, cast, retype, scalar, where
from onnxide.ir.functions import check_call
from onnxide.ir.guards import present
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.primitives import Norm, Reduce, Softmax, compute
from onnxide.ir.symbolic import (
    Expr,
    Size,
    all_of,
    ceil_div,
    divides,
    exact_quotient,
    less,
    maximum,
    minimum,
    product,
    real,
    select,
)
from onnxide.ir.views import axis_index, inverse, memory_order, permute, reshape
from onnxide.kernels.checks import require_float32

_IDENTITY = {"add": "zero", "mul": "one", "max": "lowest", "min": "highest"}
_LONG_ROW = 1 << 14
_MOST_SLICES = 512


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


def team_size(rows: Size, length: Size, *, strided: bool, lanes: int = 1) -> Size:
    """Threads a row: a power of two, more for long rows and for few. It travels as a uniform.

    Of strided rows, a workgroup takes enough to read eight neighbours, `lanes` at a time.
    """
    return _team_size(rows, length, 8 // lanes if strided else 1)


@per_target
def _team_size(rows: Size, length: Size, least_teams: int) -> Size:
    team: Size = 1
    size = 2
    while size <= _threads() // least_teams:
        worthwhile = less(size * 2, length + 1)
        if worthwhile != 0 and (least_teams > 1 or size > 32):
            worthwhile = all_of(worthwhile, less(rows * (size // 2), target().tuning.busy_threads))
        team = select(worthwhile, size, team)
        size *= 2
    return team


def rows_pass(
    template: str, rows: Size, team: Size, *, strided: bool, when: Size = 1, **params: Any
) -> Pass:
    """A pass of a template that extends rows.wgsl."""
    threads = max(_threads(), team if isinstance(team, int) else 0)
    params |= {"rows": u32(rows), "team": u32(team), "strided": strided}
    params["subgroup"] = 0 if strided or threads < target().subgroup else target().subgroup
    return Pass(template, ceil_div(rows, threads // team), threads, params, when)


def reduce(x: Tensor, axes: Sequence[int], function: str, *, keepdims: bool = True) -> Tensor:
    """Combine along `axes` with the library's add, mul, max or min. Narrow floats give float32."""
    check_call(f"{function}_{x.dtype.kind}", [x.dtype] * 2)
    return _reduced(x, axes, function, keepdims)


def _reduced(x: Tensor, axes: Sequence[int], function: str, keepdims: bool) -> Tensor:
    view, strided = as_rows(x, axes)
    result = view.restore(compute(Reduce(view.matrix, function, strided)), reduced=True)
    return result if keepdims else drop_axes(result, view.axes)


def reduce_kernel(op: Reduce) -> Tensor:
    matrix, function, strided = op
    (rows, length), dtype = matrix.shape, op.dtype
    if function == "mean":
        total = reduce_kernel(op._replace(function="add"))
        return apply("div", total, scalar(real("round32", maximum(length, 1)), dtype))
    y = Output((rows,), dtype)
    shared = {"combine": function, "identity": _IDENTITY[function]}
    large = present(rows * length) >= target().tuning.wide_stores and matrix.dtype.kind == "f32"
    lanes = 4 if large and divides(4, rows if strided else length) == 1 else 1
    abreast, along = (lanes, 1) if strided else (1, lanes)
    source = vector(permute(matrix, (1, 0)) if strided else matrix, lanes, reread=False)

    def step(x: Any, target: Output, slices: Size, each: Size, loads: Size, when: Size) -> Pass:
        count = rows // abreast * slices
        team = team_size(count, loads, strided=strided, lanes=lanes)
        params = {"x": x, "slices": u32(slices), "each": u32(each), **shared}
        params["y"] = target.target((rows * slices,), abreast)
        return rows_pass("reduce/reduce.wgsl", count, team, strided=strided, when=when, **params)

    # A few long rows cannot fill the GPU, so they are cut into slices and reduced twice.
    longest = _LONG_ROW * lanes // 16 if strided else _LONG_ROW
    split = all_of(less(rows, 256 * abreast), less(longest, length))
    passes = [step(source, y, 1, length, length // along, 1 - split)]
    if split != 0:
        slices = maximum(minimum(ceil_div(length, longest // 4), _MOST_SLICES), 1)
        sums = Output((slices, rows) if strided else (rows, slices), dtype, fuse=False)
        loads = ceil_div(length, slices * along)
        passes.append(step(source, sums, slices, loads * along, loads, split))
        passes.append(step(sums.source(abreast), y, 1, slices, slices, split))
    return launch(y, *passes)


def drop_axes(x: Tensor, axes: Sequence[int]) -> Tensor:
    dropped = {axis % x.rank for axis in axes}
    return reshape(x, [extent for axis, extent in enumerate(x.shape) if axis not in dropped])


def mean(x: Tensor, axes: Sequence[int], *, keepdims: bool = True) -> Tensor:
    """The mean along `axes`, in the type of `x`. That of nothing is 0, as in onnxruntime."""
    if x.dtype.kind == "f32":
        return retype(_reduced(x, axes, "mean", keepdims), x.dtype)
    total = reduce(x, axes, "add", keepdims=keepdims)
    count = literal(maximum(product(x.shape[axis] for axis in axes), 1), dtypes.INT64)
    return apply("div", total, cast(count, x.dtype))


def _float_rows(x: Tensor, axes: Sequence[int]) -> tuple[Rows, bool]:
    require_float32(x)
    return as_rows(x, axes)


def softmax(x: Tensor, axis: int, *, log: bool = False) -> Tensor:
    view, strided = _float_rows(x, [axis])
    return view.restore(compute(Softmax(view.matrix, log, strided)), reduced=False)


def normalize(x: Tensor, axes: Sequence[int], epsilon: float, *, centre: bool = True) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon)`, or without `centre`, `x` over its root mean square.

    A scale and a bias applied to the result fuse into its writes.
    """
    if x.dtype is dtypes.FLOAT64:
        x = apply("sub", x, mean(x, axes)) if centre else x
        return apply("div", x, apply("sqrt", apply("add", mean(apply("mul", x, x), axes), epsilon)))
    view, strided = _float_rows(x, axes)
    return view.restore(compute(Norm(view.matrix, epsilon, centre, strided)), reduced=False)


def to_unit_length(x: Tensor, axis: int, power: int) -> Tensor:
    """`x` over its L1 or L2 norm along `axis`."""
    if x.dtype is dtypes.FLOAT64:
        total = reduce(apply("abs", x) if power == 1 else apply("mul", x, x), [axis], "add")
        norm = total if power == 1 else apply("sqrt", total)
        return where(apply("equal", norm, 0), 0, apply("div", x, norm))
    view, strided = _float_rows(x, [axis])
    rows = _whole_rows("reduce/unit_length.wgsl", view.matrix, strided, power=power)
    return view.restore(rows, reduced=False)


def softmax_kernel(op: Softmax) -> Tensor:
    return _whole_rows("reduce/softmax.wgsl", op.x, op.strided, log=op.log)


def norm_kernel(op: Norm, when: Size = 1) -> Tensor:
    """Unless `when` holds, the result must not be read."""
    params = {"epsilon": f32(op.epsilon), "centre": op.centred, "when": when}
    return _whole_rows("reduce/normalize.wgsl", op.x, op.strided, **params)


def _whole_rows(template: str, x: Tensor, strided: bool, **params: Any) -> Tensor:
    """A kernel that reads each row of a matrix a few times, and writes a row."""
    rows, length = x.shape
    lanes = 4 if not strided and exact_quotient(length, 4) is not None else 1
    cached, ahead, most = 0, 0, target().tuning.row_registers
    if isinstance(length, Expr) or strided or not length or not most:
        team = team_size(rows, length // lanes, strided=strided)
    else:
        # A row of fixed length stays in registers, and is read from memory once.
        team = min(1 << (max(length // lanes // 4, 1) - 1).bit_length(), _threads())
        cached = -(-length // lanes // team)
        if cached > 2 * most:  # One as long as a vocabulary waits on its loads.
            team, ahead = target().wide_threads, most
    y = Output((rows, length), x.dtype)
    source = vector(x, lanes, reread=not 0 < cached <= most)
    params |= {"x": source, "y": y.target(lanes=lanes), "cached": cached * (cached <= most)}
    params["ahead"] = ahead
    step = rows_pass(template, rows, team, strided=strided, **params)
    return launch(y, step._replace(bake=bool(cached) and worth_baking(64 * rows * length)))
