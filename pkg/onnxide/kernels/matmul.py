"""Matrix products: the choice of tile by shape, and Split-K. Convolution shares all of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.compiler import library
from onnxide.compiler.context import options
from onnxide.compiler.guards import require
from onnxide.compiler.kernel import Output, Pass, each, launch, per_element, u32, vector
from onnxide.compiler.sizes import (
    Expr,
    Size,
    all_of,
    ceil_div,
    divides,
    equal,
    less,
    less_equal,
    maximum,
    minimum,
    product,
)
from onnxide.compiler.tensor import Tensor
from onnxide.compiler.views import (
    broadcast_shape,
    broadcast_to,
    layout,
    permute,
    reshape,
    unsqueeze,
)
from onnxide.dtypes import DType
from onnxide.errors import ModelError


@dataclass(frozen=True)
class Tile:
    """A workgroup computes `rows` by `columns`, each thread `thread_rows` by `thread_columns`."""

    rows: int
    columns: int
    depth: int
    """How far along K one stage in workgroup memory reaches."""
    thread_rows: int
    thread_columns: int
    teams: int = 1
    """Groups of threads that share a stage's depth, and add their sums at the end."""

    @property
    def threads(self) -> int:
        return self.rows * self.columns // (self.thread_rows * self.thread_columns) * self.teams

    @property
    def shared_vectors(self) -> int:
        sums = self.rows * self.columns * self.teams if self.teams > 1 else 0
        return max((self.rows + self.columns) * self.depth, sums) // 4

    def fits(self) -> bool:
        return (
            self.threads <= options().threads and self.shared_vectors * 16 <= options().shared_bytes
        )


# Each tile, with the fewest workgroups for which it beats the next one. The last is for
# devices with low limits.
TILES = (
    (Tile(128, 128, 16, 8, 8), 800),
    (Tile(96, 64, 16, 12, 4), 250),
    (Tile(32, 64, 32, 8, 4, teams=2), 190),
    (Tile(32, 32, 64, 8, 4, teams=4), 96),
    (Tile(16, 32, 64, 4, 4, teams=8), 0),
    (Tile(16, 32, 16, 4, 4, teams=2), 0),
)
_FULL_GPU = 512
"""Workgroups that keep a large GPU busy."""
_MOST_SLICES = 32
_DEEP = 2560
"""From this K on, a product with few tiles is worth a second pass."""
_FEW_ROWS = 1


class Problem(NamedTuple):
    batch: Size
    m: Size
    n: Size
    k: Size


class Product(NamedTuple):
    """Tags a product, which may turn out to be the scores of attention."""

    a: Tensor
    b: Tensor


class _Variant(NamedTuple):
    template: str
    threads: int
    tiles: Size
    depth: int
    """The slices of a split are a multiple of this."""
    params: dict[str, Any]
    when: Size
    aligned: Size
    """Which sizes are taken to be multiples of 4: all of them if 1, the provable ones if 0."""
    may_split: bool


Operands = Callable[[Callable[[Size], int]], dict[str, Any]]
"""Gives the template's operands, from a function that tells the lanes an extent allows."""


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The product as `numpy.matmul` defines it, summed in float32 or in the integers' own kind."""
    if a.rank == 0 or b.rank == 0:
        raise ModelError("a matrix product cannot take a scalar")
    if a.rank == 1 or b.rank == 1:
        y = matmul(unsqueeze(a, 0) if a.rank == 1 else a, unsqueeze(b, 1) if b.rank == 1 else b)
        return reshape(
            y, y.shape[:-2] + y.shape[-2:-1] * (a.rank > 1) + y.shape[-1:] * (b.rank > 1)
        )
    library.check_call(f"mul_{a.dtype.kind}", [a.dtype, b.dtype])
    (m, k), (depth, n) = a.shape[-2:], b.shape[-2:]
    require(equal(k, depth), f"the inner sizes {k} and {depth} differ")
    if isinstance(k, Expr):
        k = depth
    outer = broadcast_shape(a.shape[:-2], b.shape[:-2])
    stacked = any(extent != 1 for extent in b.shape[:-2])
    problem = Problem(product(outer), m, n, k) if stacked else Problem(1, product(outer) * m, n, k)
    left, a_flipped = _matrices(a, outer, problem.batch, problem.m, k)
    right, b_flipped = _matrices(b, outer if stacked else b.shape[:-2], problem.batch, k, n)
    small = stacked and all_of(less_equal(m * n, 16), less_equal(k, 64)) == 1
    if a.dtype.bits == 64 or small or _is_thin(problem):
        shape = (problem.batch, problem.m, n)
        y = per_element("dot.wgsl", shape, a.dtype, cost=32, a=left, b=right)
    else:

        def operands(lanes: Callable[[Size], int]) -> dict[str, Any]:
            return {
                **_operand("a", left, a_flipped, lanes),
                **_operand("b", right, b_flipped, lanes),
            }

        y = multiply("matmul.wgsl", problem, a.dtype, operands, vector_template="matvec.wgsl")
    y.tag = Product(a, b)
    return reshape(y, (*outer, m, n))


def _is_thin(problem: Problem) -> bool:
    """Whether a tile would be mostly empty, with so little to share that staging cannot pay."""
    _, _, n, k = problem
    return less_equal(k, 8) == 1 or all_of(less_equal(n, 4), less_equal(k, 64)) == 1


def _matrices(
    x: Tensor, outer: tuple[Size, ...], batch: Size, rows: Size, columns: Size
) -> tuple[Tensor, bool]:
    """`x` as a stack of matrices, and whether it is their columns that lie together in memory."""
    strides = layout(x)[1]
    flipped = strides[-2] == 1 and strides[-1] not in (0, 1)
    return reshape(broadcast_to(x, (*outer, *x.shape[-2:])), (batch, rows, columns)), flipped


def _operand(name: str, x: Tensor, flipped: bool, lanes: Callable[[Size], int]) -> dict[str, Any]:
    x = permute(x, (0, 2, 1)) if flipped else x
    return {name: vector(x, lanes(x.shape[2])), f"{name}_flipped": flipped}


def multiply(
    template: str,
    problem: Problem,
    dtype: DType,
    operands: Operands,
    *,
    vector_template: str | None = None,
    batch_inside: bool = False,
) -> Tensor:
    """Run a template that extends matmul.wgsl. Gives [batch, m, n], or [m, batch, n]."""
    batch, m, n, k = problem
    shape = (m, batch, n) if batch_inside else (batch, m, n)
    plans = [
        (variant, _slices(variant, k))
        for variant in _variants(template, vector_template, problem, operands)
    ]
    can_be_atomic = dtype in (dtypes.FLOAT32, dtypes.FLOAT16) and divides(4, n) == 1
    atomic = options().split_k == "atomic" and can_be_atomic and any(s != 1 for _, s in plans)
    y = Output(shape, dtype, zeroed=atomic)
    passes = []
    for variant, slices in plans:

        def lanes(extent: Size, aligned: Size = variant.aligned) -> int:
            return (
                4
                if divides(4, extent) == 1
                or (aligned == 1 and extent in (n, k) and isinstance(extent, Expr))
                else 1
            )

        span = ceil_div(k, slices * variant.depth) * variant.depth
        params = operands(lanes) | variant.params
        params |= {"m": u32(m), "n": u32(n), "k": u32(k), "batch_inside": batch_inside}
        params |= {"ragged": divides(variant.depth, k) != 1, "span": u32(span)}

        def step(
            slices: Size,
            when: Size,
            variant: _Variant = variant,
            params: Any = params,
            **targets: Any,
        ) -> Pass:
            everything = params | targets | {"slices": u32(slices)}
            groups = variant.tiles * slices
            work = 2 * batch * m * n * k
            return Pass(variant.template, groups, variant.threads, everything, when, True, work)

        split = less(1, slices)
        target = y.target(lanes=lanes(n))
        passes.append(step(1, all_of(variant.when, 1 - split), y=target, split=""))
        when = all_of(variant.when, split)
        if when == 0:
            continue
        if atomic:
            passes.append(step(slices, when, y=y.target(lanes=4, atomic=True), split="atomic"))
            continue
        total = batch * m * n
        sums = Output((slices, total), _accumulator(dtype), fuse=False)
        passes.append(step(slices, when, y=sums.target((slices, *shape), lanes(n)), split="slices"))
        adding = {"sums": sums.target((slices, batch * m, n), lanes(n))}
        adding["y"] = y.target((batch * m, n), lanes(n))
        passes.append(
            each("add_slices.wgsl", total // lanes(n), when, **adding)._replace(bake=True)
        )
    return launch(y, *passes)


def _accumulator(dtype: DType) -> DType:
    return {"f32": dtypes.FLOAT32, "i32": dtypes.INT32}.get(dtype.kind, dtypes.UINT32)


def _slices(variant: _Variant, k: Size) -> Size:
    """Into how many parts to split K, so that a small output still fills the GPU."""
    if not variant.may_split:
        return 1
    wanted = _FULL_GPU // maximum(variant.tiles, 1)
    return maximum(minimum(minimum(wanted, k // 256), _MOST_SLICES) * less_equal(_DEEP, k), 1)


def _variants(
    template: str, vector_template: str | None, problem: Problem, operands: Operands
) -> Iterator[_Variant]:
    """The kernels that may run, each with the sizes for which it is the one."""
    batch, m, n, k = problem
    undecided: Size = 1
    if vector_template is not None:
        chosen = less_equal(m, _FEW_ROWS)
        if chosen != 0:
            yield _vector_variant(
                vector_template, problem, operands(lambda _: 1)["b_flipped"], chosen
            )
        undecided = 1 - chosen
    aligned = all_of(*(divides(4, extent) for extent in (n, k) if isinstance(extent, Expr)))
    for tile, least in TILES:
        if undecided == 0:
            return
        if not tile.fits():
            continue
        tiles = batch * ceil_div(m, tile.rows) * ceil_div(n, tile.columns)
        roomy = all_of(
            less(tile.rows // 2, m), less(tile.columns // 2, n), less_equal(least, tiles)
        )
        enough = roomy if least else 1
        when = all_of(undecided, enough)
        undecided = all_of(undecided, 1 - enough)
        # Free sizes get a second form for when they allow vector loads, if the product is large.
        for whole, condition in ((1, aligned), (0, 1 - aligned)) if least else ((0, 1),):
            both = all_of(when, condition)
            if both != 0:
                params = {"tile": tile}
                yield _Variant(
                    template, tile.threads, tiles, tile.depth, params, both, whole, not least
                )


def _vector_variant(template: str, problem: Problem, flipped: bool, when: Size) -> _Variant:
    """One row times a matrix: bound by memory, so every thread streams its own part of it."""
    threads = options().threads
    if flipped:
        team = 32 if less_equal(problem.k, 1024) == 1 else 64
        columns = threads // team * 4
    else:
        columns = 32 if less_equal(2048, problem.n) == 1 else 16
        team = threads // (columns // 4)
    tiles = problem.batch * ceil_div(problem.n, columns)
    return _Variant(template, threads, tiles, 4, {"team": team}, when, 0, True)
