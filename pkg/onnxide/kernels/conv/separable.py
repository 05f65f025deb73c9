"""Two small products in one dispatch, or a depthwise convolution and the pointwise ones after it.

At a small batch each of them takes less time than its dispatch. See passes/groups.py.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from onnxide.codegen.dispatch import ByRows, Output, Pass, Writing, u32, vector
from onnxide.ir.context import target
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import ceil_div, less_equal, product

_MOST_TAPS = 49
_MOST_WEIGHTS = 1 << 19
"""Every workgroup reads them all."""
_PART_WEIGHTS = 1 << 17
_MOST_PARTS = 8
_MANY_WEIGHTS = 1 << 14
_MOST_PRODUCTS = 2
_HELD_VECTORS = 512
"""What a workgroup's pixels should take in its widest stage."""


class Stage(NamedTuple):
    """A product's sizes and its places in workgroup memory, all in vectors of four."""

    depth: int
    columns: int
    teams: int
    """Groups of threads that share the depth, and add their sums at the end."""
    source: int
    target: int


def depthwise_rows(x: Tensor, w: Tensor, geometry: dict[str, Any], y: Output) -> ByRows | None:
    """`y` and `x` are [batch, ..., channels], and `w` is [taps, 1, channels]."""
    few = math.prod(geometry["kernel"]) <= _MOST_TAPS
    return _rows(y, {"x": vector(x), "w": vector(w), **geometry}, None) if few else None


def pointwise_rows(x: Tensor, w: Tensor, y: Output) -> ByRows | None:
    """`y` is the product of `x` [1, rows, depth] and `w` [1, depth, maps]."""
    return _rows(y, {"w": vector(w)}, x)


def _rows(y: Output, params: dict[str, Any], source: Tensor | None) -> ByRows | None:
    rows, columns = product(y.shape[:-1]), y.shape[-1]
    if not isinstance(columns, int) or not columns or columns % 4:
        return None
    if y.dtype.kind != "f32" or not y.fuse or not target().tuning.chain_work:
        return None
    return ByRows(y.target((rows, columns), 4), rows, columns, params, source, _join)


def _join(links: Sequence[ByRows], targets: Sequence[Writing]) -> Pass | None:
    first, widths = links[0], [link.columns // 4 for link in links]
    if first.source is None:
        products, params, share = links[1:], first.params | {"ys": list(targets)}, 1
    else:
        depth = first.source.shape[-1]
        if not isinstance(depth, int) or not depth or depth % 4:
            return None
        widths.insert(0, depth // 4)
        # This saves one dispatch, not two, and so may cost less.
        products, share = links, 4
        params = {"x": vector(first.source), "kernel": (), "ys": [None, *targets]}
    weights = 16 * sum(depth * columns for depth, columns in pairwise(widths))
    parts = 1
    if len(products) == 1 and not targets[0].stores:
        # Redoing a depthwise convolution costs less than reading many weights in few workgroups.
        while weights > parts * _PART_WEIGHTS and parts < _MOST_PARTS and widths[-1] % 2 == 0:
            parts, widths[-1] = 2 * parts, widths[-1] // 2
    if len(products) > _MOST_PRODUCTS or weights > parts * _MOST_WEIGHTS // share:
        return None
    threads = target().wide_threads if weights >= _MANY_WEIGHTS else target().threads
    held = min(_HELD_VECTORS, target().shared_bytes // 32)
    height = next((n for n in (32, 16, 8) if n * max(widths) <= held), 4)
    stages, vectors = _lay_out(widths, height, threads)
    work = 2 * first.rows * weights
    when = less_equal(work, target().tuning.chain_work // share)
    if when == 0 or 16 * vectors > target().shared_bytes:
        return None
    params |= {"rows": u32(first.rows), "height": height, "vectors": vectors, "stages": stages}
    params |= {"weights": [link.params["w"] for link in products], "parts": parts}
    groups = ceil_div(first.rows, height) * parts
    return Pass("conv/separable.wgsl", groups, threads, params, when, True, work)


def _lay_out(widths: Sequence[int], height: int, threads: int) -> tuple[tuple[Stage, ...], int]:
    """The stages, and the vectors of workgroup memory that they need.

    Rows are one vector longer than their data, so that they start in different banks. The sums of
    teams overwrite a stage's source, from the start of the memory.
    """
    room = target().shared_bytes // 16
    held = [height * (width + 1) for width in widths[:-1]] + [0]
    teams, vectors = [], 0
    for depth, columns, source, made in zip(widths, widths[1:], held, held[1:]):
        sums = height * columns
        count = max(min(4 * threads // sums, depth // 2, (room - made) // sums), 1)
        teams.append(count)
        vectors = max(vectors, source, made + (sums * count if count > 1 else source))
    stages, start = [], 0
    for depth, columns, count, made in zip(widths, widths[1:], teams, held[1:]):
        following = vectors - made if count > 1 or start == 0 else 0
        stages.append(Stage(depth, columns, count, start, following))
        start = following
    return tuple(stages), vectors
