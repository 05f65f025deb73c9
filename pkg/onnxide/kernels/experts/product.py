"""Products in which each row meets the matrix of its own expert. Only those are read."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, launch, launch_many, u32, vector
from onnxide.ir.context import target
from onnxide.ir.guards import specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, divides, equal, less, maximum, minimum, select

_HEIGHTS = {16: 3, 32: 12, 64: 40}
"""The rows of a tile, and the mean rows of an expert above which it beats the kernel before."""


class Codes(NamedTuple):
    """Integer weights that fill whole words, in blocks of `block_size` along K that do too."""

    words: Tensor
    """[experts, n, words of a row]."""
    bits: int
    block_size: int
    scales: Tensor
    """[experts, n, blocks], as are the zeros. Those default to the middle of the range."""
    zeros: Tensor | None


class Choice(NamedTuple):
    """The expert of each row; and for many rows, those rows in tiles of one expert each."""

    chosen: Tensor
    experts: int
    height: Size
    """The rows of a tile, or 0 if each row goes alone."""
    order: Tensor
    tiles: Tensor


def choose(chosen: Tensor, experts: int) -> Choice:
    """`chosen` is a vector of uint32. Several products can share the result."""
    rows, height = chosen.size, _height(chosen.size, experts)
    tiled, step = less(0, height), maximum(height, 1)
    order = Output((rows * tiled,), dtypes.UINT32)
    # Each expert leaves at most one tile partly empty.
    tiles = Output((tiled * minimum(rows, rows // step + experts), 4), dtypes.UINT32)
    params = {"chosen": chosen, "experts": experts, "height": u32(step)}
    written = {"order": order, "tiles": tiles.target(lanes=4)}
    grouping = Pass("experts/group.wgsl", 1, target().threads, params | written, tiled)
    return Choice(chosen, experts, height, *launch_many([order, tiles], grouping))


def _height(rows: Size, experts: int) -> Size:
    height: Size = 0
    fits = 8 * experts < target().shared_bytes
    for each, least in _HEIGHTS.items():
        if target().tuning.product_tiles and fits and _tile(each):
            height = select(less(least * experts, rows), each, height)
    return height


def _tile(height: int) -> tuple[int, int] | None:
    """Its threads, each of which stages a column, and how far along K one stage reaches."""
    for threads, depth in ((256, 32), (128, 32), (128, 16))[height < 64 :]:
        staged = 4 * depth * (height + 8 + threads)
        if threads <= target().threads and staged <= target().shared_bytes:
            return threads, depth
    return None


def expert_product(
    a: Tensor,
    weights: Tensor | Codes,
    choice: Choice,
    bias: Tensor | None = None,
    sharing: Size = 1,
) -> Tensor:
    """Row `i` is `weights[chosen[i]] @ a[i // sharing] + bias[chosen[i]]`, in float32.

    `a` is [rows / sharing, k], plain `weights` are [experts, n, k], and `bias` is [experts, n].
    """
    rows, k = choice.chosen.size, specialize(a.shape[1], "the loops over K are fixed")
    lanes = 1 if k % 4 else 4
    params: dict[str, Any]
    if isinstance(weights, Codes):
        per_chunk, columns = 32 // weights.bits, weights.words.shape[1]
        params = weights._asdict()
    else:
        per_chunk, columns = 4, weights.shape[1]
        params = {"words": None, "weights": vector(weights, lanes)}
    n = specialize(columns, "the loops over N are fixed")
    y = Output((rows, n), dtypes.FLOAT32)
    params |= {"a": vector(a, lanes), "bias": bias, "y": y, "sharing": u32(sharing)}
    params |= {"n": n, "k": k, "per_chunk": per_chunk}
    work = 2 * rows * n * k

    team, threads = _team(-(-k // per_chunk))
    alone = params | {"chosen": choice.chosen, "experts": choice.experts, "team": team}
    groups = rows * -(-n // (4 * (threads // team)))
    passes = [
        Pass("experts/rows.wgsl", groups, threads, alone, equal(choice.height, 0), True, work)
    ]
    params |= {"order": choice.order, "tiles": vector(choice.tiles)}
    for height in _HEIGHTS:
        if tile := _tile(height):
            threads, depth = tile
            groups, when = choice.tiles.shape[0] * -(-n // threads), equal(choice.height, height)
            tiled = params | {"height": height, "depth": depth}
            if isinstance(weights, Codes):
                tiled["words"] = vector(weights.words, _word_lanes(weights, k, depth))
            passes.append(Pass("experts/tiles.wgsl", groups, threads, tiled, when, True, work))
    return launch(y, *passes)


def _word_lanes(weights: Codes, k: int, depth: int) -> int:
    """Four, if no vector of words would straddle a row, a stage or a block."""
    whole = math.gcd(k, depth, weights.block_size) * weights.bits % 128 == 0
    return 4 if whole and divides(4, weights.words.shape[2]) == 1 else 1


def _team(chunks: int) -> tuple[int, int]:
    """The threads that share K for four columns, and those of a workgroup."""
    if not target().tuning.row_teams or chunks < 4:
        return 1, min(target().tuning.block_threads, target().threads)
    team = min(1 << (chunks.bit_length() - 1), 32, target().threads)
    return team, min(128, target().threads)
