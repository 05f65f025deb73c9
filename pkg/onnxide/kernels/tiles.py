"""Which kernel computes a matrix product of a given shape, and into how many slices K is split."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from onnxide.compiler.context import options
from onnxide.compiler.sizes import (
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
    padded: bool = True
    """Whether staged rows that would start in the same memory banks are moved apart."""

    @property
    def threads(self) -> int:
        return self.rows * self.columns // (self.thread_rows * self.thread_columns) * self.teams

    @property
    def shared_vectors(self) -> int:
        sums = self.rows * self.columns * self.teams if self.teams > 1 else 0
        strips = self.rows * self.pitch + (self.columns + self.padded) * self.depth // 4
        return max(strips, sums // 4)

    @property
    def pitch(self) -> int:
        """The vectors from one staged row of A to the next."""
        return self.depth // 4 + (self.padded and self.depth % 32 == 0)

    def fits(self) -> bool:
        return (
            self.threads <= options().threads and self.shared_vectors * 16 <= options().shared_bytes
        )


# Each tile, with the fewest workgroups for which it beats the next one. The last is for a short K,
# and for devices with low limits.
TILES = (
    (Tile(128, 128, 16, 8, 8), 800),
    (Tile(96, 64, 16, 12, 4), 250),
    (Tile(32, 64, 32, 8, 4, teams=2), 320),
    (Tile(32, 32, 32, 4, 4, teams=2), 380),
    (Tile(32, 32, 64, 4, 4, teams=4), 96),
    (Tile(16, 32, 64, 4, 4, teams=8), 96),
    (Tile(16, 16, 128, 4, 4, teams=16), 0),
    (Tile(32, 32, 16, 4, 4), 0),
)
_FULL_GPU = 512
"""Workgroups that keep a large GPU busy."""
_MOST_SLICES = 32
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
    weights: tuple[str, ...] = ()
    """As in `Pass`."""


def slices_of_k(tiles: Size, k: Size) -> Size:
    """Into how many parts to split K, so that a small output still fills the GPU."""
    wanted = minimum(_FULL_GPU // maximum(tiles, 1), _MOST_SLICES)
    return maximum(minimum(wanted, k // 256) * less_equal(_DEEP, k), 1)


def _count(problem: Problem, rows: int, columns: int) -> Size:
    return problem.batch * ceil_div(problem.m, rows) * ceil_div(problem.n, columns)


def _fills(problem: Problem, rows: int, columns: int, least: int) -> Size:
    across = problem.batch * ceil_div(problem.n, columns)
    wide = less(columns // 2, problem.n)
    if isinstance(across, int) and across > 0:  # One comparison then says the same.
        return all_of(wide, less(max(rows // 2, (least - 1) // across * rows), problem.m))
    enough = less_equal(least, _count(problem, rows, columns))
    return all_of(less(rows // 2, problem.m), wide, enough)


def _aligned(problem: Problem) -> Size:
    return all_of(*(divides(4, n) for n in (problem.n, problem.k) if isinstance(n, Expr)))


def tiled(template: str, problem: Problem) -> Iterator[Variant]:
    """The tiles for a template that extends matmul.wgsl. The last takes any size."""
    aligned = _aligned(problem)
    for padded, least in TILES:
        tile = padded if padded.fits() else replace(padded, padded=False)
        too_deep = padded != TILES[-1][0] and less_equal(problem.k, tile.depth // 2) == 1
        if too_deep or not tile.fits():
            continue
        tiles = _count(problem, tile.rows, tile.columns)
        variant = Variant(template, tile.threads, tiles, tile.depth, {"tile": tile}, 1)
        if not least:
            yield variant._replace(slices=slices_of_k(tiles, problem.k))
            return
        fills = _fills(problem, tile.rows, tile.columns, least)
        # Free sizes get a form of their own for when they allow vector loads.
        yield variant._replace(when=all_of(fills, aligned), aligned=True)
        if aligned != 1:
            yield variant._replace(when=fills)


def one_row(template: str, problem: Problem, *, flipped: bool) -> Variant:
    """One row times a matrix: bound by memory, so every thread streams its own part of it."""
    threads = 64 if options().software else options().threads
    large = not flipped and all_of(less_equal(4096, problem.n), less_equal(_DEEP, problem.k)) == 1
    # Wide workgroups keep enough loads under way with no second pass.
    wide = large and options().wide_threads > options().threads and not options().software
    if wide:
        threads, columns = options().wide_threads, 32 if less_equal(8192, problem.n) == 1 else 16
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
    fragment = options().info.get("subgroupMatrix")
    if not fragment or SUBGROUP_MATRIX not in options().features:
        return
    size, threads = fragment[0], 8 * options().info["subgroupMinSize"]
    if threads <= options().threads and 112 * size * size <= options().shared_bytes:
        when = all_of(_fills(problem, 8 * size, 8 * size, 48), _aligned(problem))
        tiles, params = _count(problem, 8 * size, 8 * size), {"fragment": tuple(fragment)}
        yield Variant(template, threads, tiles, 2 * size, params, when, aligned=True)
