"""Which kernel computes a matrix product of a given shape, and into how many slices K is split."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from onnxide.codegen.dispatch import u32
from onnxide.ir.context import per_target, target
from onnxide.ir.symbolic import (
    Expr,
    Size,
    all_of,
    ceil_div,
    divides,
    less,
    less_equal,
    maximum,
    minimum,
)
from onnxide.ir.tuning import Tile, Tiles

_MOST_SLICES = 32
_SMALL_PRODUCT = 1 << 21
"""Up to this many multiplications, a larger block takes longer to compile than it saves."""
SUBGROUP_MATRIX = "chromium-experimental-subgroup-matrix"
_DEEP = 2560
"""From this K on, a product with few tiles is worth a second pass."""


class Problem(NamedTuple):
    batch: Size
    m: Size
    n: Size
    k: Size


class Variant(NamedTuple):
    """A kernel, and the sizes for which it beats those that come after it."""

    template: str
    threads: int
    tiles: Size
    depth: int
    """How far along K it moves at a time. The slices of a split are a multiple of this."""
    params: dict[str, Any]
    when: Size
    slices: Size = 1
    aligned: bool = False
    """Whether `when` makes sure that a free N and K are multiples of 4."""
    own: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    """Both as in `Pass`."""


def slices_of_k(tiles: Size, k: Size) -> Size:
    """Into how many parts to split K, so that a small output still fills the GPU."""
    wanted = minimum(target().tuning.busy_groups // maximum(tiles, 1), _MOST_SLICES)
    return maximum(minimum(wanted, k // 256) * less_equal(_DEEP, k), 1)


def tile_count(problem: Problem, rows: int, columns: int) -> Size:
    return problem.batch * ceil_div(problem.m, rows) * ceil_div(problem.n, columns)


def fills(problem: Problem, rows: int, columns: int, least: int) -> Size:
    across = problem.batch * ceil_div(problem.n, columns)
    wide = less(columns // 2, problem.n)
    if isinstance(across, int) and across > 0:  # One comparison then says the same.
        return all_of(wide, less(max(rows // 2, (least - 1) // across * rows), problem.m))
    enough = less_equal(least, tile_count(problem, rows, columns))
    return all_of(less(rows // 2, problem.m), wide, enough)


def _aligned(problem: Problem) -> Size:
    return all_of(*(divides(4, n) for n in (problem.n, problem.k) if isinstance(n, Expr)))


@per_target
def _fitted(tile: Tile) -> Tile | None:
    """`tile`, without its padding if need be, if the device has room for it."""
    for each in (tile, tile._replace(padded=False)):
        if each.threads <= target().threads and each.shared_vectors * 16 <= target().shared_bytes:
            return each
    return None


def tiled(template: str, problem: Problem, table: Tiles) -> Iterator[Variant]:
    """The tiles for a template that extends matmul.wgsl. The last takes any size."""
    aligned = _aligned(problem)
    for padded, least in table:
        tile = _fitted(padded)
        if not tile or (padded != table[-1][0] and less_equal(problem.k, tile.depth // 2) == 1):
            continue
        enough = fills(problem, tile.rows, tile.columns, least) if least else 1
        if enough == 0:
            continue
        tiles = tile_count(problem, tile.rows, tile.columns)
        variant = partial(Variant, template, tile.threads, tiles, tile.depth, {"tile": tile})
        if not least:
            yield variant(1, slices_of_k(tiles, problem.k))
            return
        # Free sizes get a form of their own for when they allow vector loads.
        yield variant(all_of(enough, aligned), aligned=True)
        if aligned != 1:
            yield variant(enough)


def by_thread(template: str, problem: Problem) -> Iterator[Variant]:
    """As `tiled`, but each thread keeps a block of results, with no workgroup memory or barrier.

    Where that pays, every load is dear to compile and to run, so nothing more is unrolled.
    """
    batch, m, n, k = problem
    threads = min(target().tuning.block_threads, target().threads)

    def blocks(rows: int, quads: int, when: Size) -> Variant:
        groups = ceil_div(batch * ceil_div(m, rows) * ceil_div(n, 4 * quads), threads)
        params = {"operands": template, "block": (rows, quads), "batches": u32(batch)}
        slices = slices_of_k(groups, k)
        return Variant("matmul/product_software.wgsl", threads, groups, 4, params, when, slices)

    if less_equal(batch * m * n * k, _SMALL_PRODUCT) == 1:
        yield blocks(2, 1, 1)
        return
    yield blocks(1, 2, less_equal(m, 2))
    yield blocks(8, 1 if less_equal(n, 4) == 1 else 2, 1)


def one_row(template: str, problem: Problem, *, flipped: bool) -> Variant:
    """One row times a matrix: bound by memory, so every thread streams its own part of it."""
    threads = target().threads if target().tuning.row_teams else 64
    large = not flipped and all_of(less_equal(4096, problem.n), less_equal(_DEEP, problem.k)) == 1
    # Wide workgroups keep enough loads under way with no second pass.
    wide = large and target().wide_threads > target().threads and target().tuning.row_teams
    if wide:
        threads, columns = target().wide_threads, 32 if less_equal(8192, problem.n) == 1 else 16
    elif flipped:
        columns = threads // (32 if less_equal(problem.k, 1024) == 1 else 64) * 4
    else:
        columns = 32 if less_equal(2048, problem.n) == 1 else 16
    tiles = problem.batch * ceil_div(problem.n, columns)
    when = less_equal(problem.m, 1)
    params = {"team": threads // (columns // 4), "gain": None, "twin": ()}
    slices = 1 if wide else slices_of_k(tiles, problem.k)
    return Variant(template, threads, tiles, 4, params, when, slices)


def on_matrix_units(template: str, problem: Problem) -> Iterator[Variant]:
    """float16 through subgroup matrices, if the device has them."""
    fragment, subgroups = target().matrix_fragment, target().subgroup_sizes
    if not fragment or not subgroups or SUBGROUP_MATRIX not in target().features:
        return
    size, threads = fragment[0], 8 * subgroups[0]
    if threads <= target().threads and 112 * size * size <= target().shared_bytes:
        when = all_of(fills(problem, 8 * size, 8 * size, 48), _aligned(problem))
        tiles, params = tile_count(problem, 8 * size, 8 * size), {"fragment": fragment}
        yield Variant(template, threads, tiles, 2 * size, params, when, aligned=True)
