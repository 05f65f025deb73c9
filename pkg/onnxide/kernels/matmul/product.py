"""Matrix products, with Split-K. Convolution shares all of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import (
    ByRows,
    Output,
    Pass,
    Reading,
    Writing,
    each,
    launch,
    per_element,
    u32,
    worth_baking,
)
from onnxide.dtypes import DType
from onnxide.errors import ModelError
from onnxide.ir.context import options, per_target, target
from onnxide.ir.elementwise import retype
from onnxide.ir.functions import check_call
from onnxide.ir.guards import decide
from onnxide.ir.nodes import Tensor
from onnxide.ir.primitives import MatMul, compute
from onnxide.ir.symbolic import (
    Expr,
    Size,
    all_of,
    ceil_div,
    divides,
    equal,
    less,
    less_equal,
    memoised,
    minimum,
    product,
    select,
)
from onnxide.ir.tuning import Tiles
from onnxide.ir.views import (
    broadcast_shape,
    broadcast_to,
    layout,
    permute,
    reshape,
    unsqueeze,
)
from onnxide.kernels.conv.separable import pointwise_rows
from onnxide.kernels.matmul.prologue import can_fold, with_prologue
from onnxide.kernels.matmul.tiles import Problem as Problem
from onnxide.kernels.matmul.tiles import Variant, by_thread, on_matrix_units, one_row, tiled
from onnxide.kernels.movement.store import paced

_WIDE_TERM = 256
"""About the operations of one product and sum of 64 bits."""
Operands = Callable[[Callable[[Size], int]], dict[str, Any]]
"""Gives the template's operands, from a function that tells the lanes an extent allows."""


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The product as `numpy.matmul` defines it, summed in float32 or in the integers' own kind."""
    if a.rank == 0 or b.rank == 0:
        raise ModelError("a matrix product cannot take a scalar")
    if a.dtype is dtypes.BOOL:
        raise ModelError("a matrix product cannot take bools")
    if a.rank == 1 or b.rank == 1:
        y = matmul(unsqueeze(a, 0) if a.rank == 1 else a, unsqueeze(b, 1) if b.rank == 1 else b)
        return reshape(
            y, y.shape[:-2] + y.shape[-2:-1] * (a.rank > 1) + y.shape[-1:] * (b.rank > 1)
        )
    check_call(f"mul_{a.dtype.kind}", [a.dtype, b.dtype])
    k, depth = a.shape[-1], b.shape[-2]
    if not decide(equal(k, depth)):
        raise ModelError(f"the inner sizes {k} and {depth} differ")
    outer = broadcast_shape(a.shape[:-2], b.shape[:-2])
    return retype(compute(MatMul(a, b, outer)), a.dtype)


def _problem(op: MatMul) -> tuple[Problem, bool]:
    """Its sizes, and whether `b` is a stack of matrices. If not, all rows form one matrix."""
    (m, k), (depth, n), count = op.a.shape[-2:], op.b.shape[-2:], product(op.outer)
    k = depth if isinstance(k, Expr) else k
    stacked = any(extent != 1 for extent in op.b.shape[:-2])
    return Problem(count, m, n, k) if stacked else Problem(1, count * m, n, k), stacked


def _one_row(op: MatMul) -> Variant:
    return one_row("matmul/matvec.wgsl", _problem(op)[0], flipped=_is_flipped(op.b))


def reads_whole_rows(op: MatMul) -> Size:
    """When each workgroup of its kernel reads a whole row of `a`, and so can take a prologue."""
    problem, stacked = _problem(op)
    if stacked or _is_thin(problem) or not target().tuning.row_teams or not can_fold(problem.k):
        return 0
    row = _one_row(op)
    return row.when if row.slices == 1 else 0


def matmul_kernel(op: MatMul) -> Tensor:
    problem, stacked = _problem(op)
    batch, m, n, k = problem
    dtype, a_flipped, b_flipped = op.dtype, _is_flipped(op.a), _is_flipped(op.b)
    left = _matrices(op.a, op.outer, batch, m, k)
    right = _matrices(op.b, op.outer if stacked else op.b.shape[:-2], batch, k, n)
    small = stacked and all_of(less_equal(m * n, 16), less_equal(k, 64)) == 1
    if dtype.bits == 64 or small or _is_thin(problem):
        y = per_element("matmul/dot.wgsl", (batch, m, n), dtype, cost=32, a=left, b=right)
        return paced(y, _WIDE_TERM * y.size * k) if dtype.bits == 64 else y
    special = []
    if target().tuning.row_teams:
        row = _one_row(op)
        in_vectors = not stacked and row.slices == 1 and divides(4, k) == 1 and dtype.kind == "f32"
        left, row = with_prologue(left, row._replace(own=("b",) * in_vectors), op.prologue)
        special.append(row)
    if op.a.dtype is op.b.dtype is dtypes.FLOAT16:
        special += on_matrix_units("matmul/matmul_f16.wgsl", problem)

    def operands(lanes: Callable[[Size], int]) -> dict[str, Any]:
        return _operand("a", left, a_flipped, lanes) | _operand("b", right, b_flipped, lanes)

    plain = not (stacked or b_flipped or op.prologue)
    rows = partial(pointwise_rows, left, right) if plain else None
    return multiply("matmul/matmul.wgsl", problem, dtype, operands, special=special, rows=rows)


def _is_thin(problem: Problem) -> bool:
    """Whether a tile would be mostly empty, with so little to share that staging cannot pay."""
    _, _, n, k = problem
    return less_equal(k, 8) == 1 or all_of(less_equal(n, 4), less_equal(k, 64)) == 1


def _is_flipped(x: Tensor) -> bool:
    """Whether it is the columns of its matrices that lie together in memory."""
    strides = layout(x)[1]
    return strides[-2] == 1 and strides[-1] not in (0, 1)


def _matrices(x: Tensor, outer: tuple[Size, ...], batch: Size, rows: Size, columns: Size) -> Tensor:
    return reshape(broadcast_to(x, (*outer, *x.shape[-2:])), (batch, rows, columns))


def _operand(name: str, x: Tensor, flipped: bool, lanes: Callable[[Size], int]) -> dict[str, Any]:
    x = permute(x, (0, 2, 1)) if flipped else x
    return {
        name: Reading(x, lanes(x.shape[2]), fetches=True),
        f"{name}_flipped": flipped,
    }


def multiply(
    template: str,
    problem: Problem,
    dtype: DType,
    operands: Operands,
    *,
    special: Iterable[Variant] = (),
    tiles: Tiles = (),
    batch_inside: bool = False,
    rows: Callable[[Output], ByRows | None] | None = None,
) -> Tensor:
    """Run a template that extends matmul.wgsl, unless one of the `special` variants applies.

    Gives [batch, m, n], or with `batch_inside` [m, batch, n]. `rows` declares how it chains.
    `tiles` replaces the tuning's usual ones.
    """
    batch, m, n, _ = problem
    variants, undecided = _exclusive(special, 1)
    variants += _general(template, problem, undecided, tiles)
    can_be_atomic = dtype in (dtypes.FLOAT32, dtypes.FLOAT16) and divides(4, n) == 1
    splits = any(variant.slices != 1 for variant in variants)
    atomic = options().split_k == "atomic" and can_be_atomic and splits
    y = Output((m, batch, n) if batch_inside else (batch, m, n), dtype, zeroed=atomic)
    passes = _all_passes(variants, problem, y, operands, batch_inside)
    return launch(y, *passes, rows=rows(y) if rows else None)


def product_passes(left: Output, right: Tensor, y: Output) -> list[Pass]:
    """A product of stacks of matrices as part of another kernel, between its scratch spaces."""
    batch, m, n = y.shape
    problem = Problem(batch, m, n, left.shape[2])

    def operands(lanes: Callable[[Size], int]) -> dict[str, Any]:
        a = {"a": left.source(lanes(problem.k)), "a_flipped": False}
        return a | _operand("b", right, False, lanes)

    return _all_passes(_general("matmul/matmul.wgsl", problem, 1, ()), problem, y, operands, False)


def _all_passes(
    variants: Sequence[Variant], problem: Problem, y: Output, operands: Operands, batch_inside: bool
) -> list[Pass]:
    _, _, n, k = problem
    shared = {}
    for aligned in dict.fromkeys([variant.aligned for variant in variants]):
        shared[aligned] = operands(partial(_lanes, (n, k) if aligned else ()))
    passes = []
    for variant in variants:
        passes += _passes(variant, problem, y, shared[variant.aligned], batch_inside)
    return passes


def _exclusive(candidates: Iterable[Variant], undecided: Size) -> tuple[list[Variant], Size]:
    """Each variant for where no earlier one applies, and the condition that none does."""
    variants = []
    for variant in candidates:
        when, undecided = minimum(undecided, variant.when), select(variant.when, 0, undecided)
        if when != 0:
            variants.append(variant if when is variant.when else variant._replace(when=when))
        if undecided == 0:
            break
    return variants, undecided


@per_target
def _general(template: str, problem: Problem, undecided: Size, tiles: Tiles) -> tuple[Variant, ...]:
    tiles = tiles or target().tuning.product_tiles
    candidates = tiled(template, problem, tiles) if tiles else by_thread(template, problem)
    return tuple(_exclusive(candidates, undecided)[0])


@memoised
def _lanes(promised: tuple[Size, ...], extent: Size) -> int:
    return 4 if (isinstance(extent, Expr) and extent in promised) or divides(4, extent) == 1 else 1


@memoised
def _sizes(problem: Problem, depth: int, slices: Size) -> tuple[dict[str, Any], Size]:
    """The parameters that follow from the sizes alone, and the arithmetic operations in all."""
    batch, m, n, k = problem
    params: dict[str, Any] = {"m": u32(m), "n": u32(n), "k": u32(k)}
    params["ragged"] = divides(depth, k) != 1
    params["span"] = u32(ceil_div(k, slices * depth) * depth)
    return params, 2 * batch * m * n * k


def _passes(
    variant: Variant, problem: Problem, y: Output, operands: dict[str, Any], batch_inside: bool
) -> list[Pass]:
    batch, m, n, k = problem
    slices = variant.slices
    lanes = _lanes((n, k) if variant.aligned else (), n)
    sizes, work = _sizes(problem, variant.depth, slices)
    params = {**operands, **variant.params, **sizes, "batch_inside": batch_inside}
    template, threads, bake = variant.template, variant.threads, worth_baking(work)

    def step(count: Size, when: Size, y: Writing, split: str) -> Pass:
        everything = {**params, "y": y, "split": split, "slices": u32(count)}
        return Pass(template, variant.tiles * count, threads, everything, when, bake, work)

    unsplit = variant.when if slices == 1 else all_of(variant.when, less_equal(slices, 1))
    whole = step(1, unsplit, y.target(lanes=lanes), "")
    if variant.own or variant.nodes:
        # A twin needs room for a second four sums a thread, and the squares of a folded norm.
        fits = y.fuse and lanes == 4 and 36 * threads <= target().shared_bytes
        whole = whole._replace(own=variant.own if fits else (), nodes=variant.nodes)
    split = 0 if slices == 1 else all_of(variant.when, less(1, slices))
    if split == 0:
        return [whole]
    if y.zeroed:
        return [whole, step(slices, split, y.target(lanes=4, atomic=True), "atomic")]
    accumulator = {"f32": dtypes.FLOAT32, "i32": dtypes.INT32}.get(y.dtype.kind, dtypes.UINT32)
    sums = Output((slices, batch * m * n), accumulator, fuse=False)
    adding = each(
        "matmul/add_slices.wgsl",
        batch * m * n // lanes,
        split,
        sums=sums.target((slices, batch * m, n), lanes),
        y=y.target((batch * m, n), lanes),
    )
    sliced = step(slices, split, sums.target((slices, *y.shape), lanes), "slices")
    return [whole, sliced, adding._replace(bake=True)]
