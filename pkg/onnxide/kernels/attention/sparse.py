"""Sparse attention: an indexer selects keys for each query, and attention reads only those."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, f32, launch, once, per_element, u32, vector
from onnxide.errors import UnsupportedError
from onnxide.ir.context import target
from onnxide.ir.elementwise import apply, cast, where
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Real, Size, all_of, divides, equal, minimum
from onnxide.ir.views import broadcast_to, reshape, unsqueeze
from onnxide.kernels.checks import require_float32, shaped
from onnxide.kernels.movement.rearrange import gather_or_zeros, iota
from onnxide.kernels.reduce.sort import argsort, sort_keys


class Source(NamedTuple):
    """Keys and values [batch, heads, positions, depth], and which of them each token reads."""

    keys: Tensor
    values: Tensor
    entries: Tensor
    """The token's place in the batch."""
    places: Tensor
    """[tokens, count] positions. One that is out of range is skipped."""


def attend_to_selected(
    q: Tensor, sources: Sequence[Source], scale: Real, sink: Tensor | None, softcap: float = 0.0
) -> Tensor:
    """One softmax over all `sources`, for `q` [tokens, heads, depth]. No key at all gives zeros."""
    require_float32(q, sink, *(x for source in sources for x in source[:2]))
    tokens, heads, _ = q.shape
    depth, threads = specialize(q.shape[2], "a query is staged"), min(64, target().threads)
    if 4 * (depth + 2 * threads) > target().shared_bytes:
        raise UnsupportedError(f"heads of {depth} do not fit the device's workgroups")
    for keys, values, _, _ in sources:
        fits = all_of(divides(keys.shape[1], heads), equal(keys.shape[3], depth))
        require(fits, f"keys of {list(keys.shape)} do not suit {heads} heads of {depth}")
        shaped("the tensor of values", values, keys.shape)
    y = Output(q.shape, q.dtype)
    params = {
        "q": once(q),
        # A token reads few of the keys, so a quantised cache is widened as it is read.
        "sources": [(once(k), once(v), entries, places) for k, v, entries, places in sources],
        "sink": sink and shaped("head_sink", sink, (heads,)),
        "scale": f32(scale),
        "softcap": f32(softcap) if softcap > 0 else None,
        "depth": depth,
        "y": y,
    }
    work = 4 * q.size * sum((source.places.shape[1] for source in sources), 0)
    return launch(y, Pass("attention/selected.wgsl", tokens * heads, threads, params, work=work))


def listed(indices: Tensor, counts: Tensor) -> Tensor:
    """The first `counts` of each row of `indices`, and -1 after them."""
    used = apply("less", iota(indices.shape[1], dtypes.INT32), unsqueeze(counts, 1))
    return where(used, indices, -1)


def from_rows(table: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`table[rows, columns]`, which broadcast. The result is unspecified for a wrong column."""
    places = apply("add", apply("mul", rows, table.shape[1]), cast(columns, dtypes.INT32))
    return gather_or_zeros(reshape(table, (table.size,)), places, 0)


def row_numbers(rows: Size, repeats: Size) -> Tensor:
    """0 to `rows`, each `repeats` times."""
    column = unsqueeze(iota(rows, dtypes.INT32), 1)
    return reshape(broadcast_to(column, (rows, repeats)), (rows * repeats,))


def ranked(x: Tensor, count: Size | None = None, *, descending: bool = False) -> Tensor:
    """The places of the first `count` of each sorted row. Of equals, the earlier comes first."""
    return argsort(sort_keys(unsqueeze(x, 2), descending=descending), count)


def compress(keys: Tensor, windows: Tensor, gates: Tensor | None, bias: Tensor | None) -> Tensor:
    """One float32 key for each of `windows` [count, slots], which name rows of `keys`."""
    shape = (windows.shape[0], keys.shape[1] // (2 if gates else 1))
    params: dict[str, Any] = {"keys": keys, "windows": windows, "gates": gates, "bias": bias}
    return per_element("attention/compress.wgsl", shape, dtypes.FLOAT32, cost=32, **params)


def select_blocks(
    q: Tensor,
    keys: Tensor,
    entries: Tensor,
    seen: Tensor,
    *,
    weights: Tensor | None,
    scale: Real,
    blocks: int,
    size: int,
    slots: int,
) -> tuple[Tensor, Tensor]:
    """[tokens, slots] members of each token's best `blocks`, and how many there are.

    `q` is [tokens, heads, depth]. Each of `keys` [batch, count, depth] stands for a block of `size`
    members, of which a token may see the first `seen`.
    """
    tokens, count, lanes = q.shape[0], keys.shape[1], 4 if divides(4, q.shape[2]) == 1 else 1
    visible = apply("div", seen, size)
    scores = per_element(
        "attention/index_scores.wgsl",
        (tokens, count),
        dtypes.FLOAT32,
        cost=1024,
        q=vector(q, lanes),
        keys=vector(keys, lanes),
        entries=entries,
        visible=visible,
        weights=weights,
        scale=f32(scale),
    )
    best = ranked(scores, minimum(count, blocks), descending=True)
    members = per_element(
        "attention/selection.wgsl",
        (tokens, slots),
        dtypes.INT32,
        best=best,
        seen=seen,
        size=u32(size),
    )
    whole = apply("mul", apply("min", visible, blocks), size)
    return members, apply("add", whole, apply("mod", seen, size))
