"""The indexer that selects keys for sparse attention, from compressed keys of its own."""

from __future__ import annotations

from typing import Any

from onnxide import dtypes
from onnxide.ir.context import current
from onnxide.ir.elementwise import apply, cast, where
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import less, less_equal, select
from onnxide.ir.views import broadcast_to, narrow, reshape, unsqueeze
from onnxide.kernels.attention.caches import overwrite
from onnxide.kernels.attention.indexer import Indexer, given, positions_of
from onnxide.kernels.attention.sparse import compress, from_rows, ranked, row_numbers
from onnxide.kernels.checks import shaped
from onnxide.kernels.movement.rearrange import concat, iota
from onnxide.kernels.reduce.scan import scan
from onnxide.ops.registry import HostSize, op

_DOMAIN = "com.microsoft"
_INT = dtypes.INT32


@op(domain=_DOMAIN)
def SparseAttentionIndexer(
    query: Tensor,
    key: Tensor | None = None,
    query_norm_weight: Tensor | None = None,
    key_norm_weight: Tensor | None = None,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    gate: Tensor | None = None,
    position_bias: Tensor | None = None,
    head_weights: Tensor | None = None,
    position_ids: Tensor | None = None,
    past_sequence_length: HostSize | None = None,
    past_proj_buffer: Tensor | None = None,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    past = given("past_key", past_key)
    require(query.rank == past.rank == 3, "query and past_key must have rank 3")
    batch, length, _ = query.shape
    own = Indexer.of(
        (query_norm_weight, key_norm_weight, cos_cache, sin_cache), batch, **attributes
    )
    tokens, depth, ratio, width = batch * length, own.depth, own.ratio, own.depth * (1 + own.gated)
    key = key and reshape(shaped("key", key, (batch, length, width)), (tokens, width))
    q, key = own.split(reshape(query, (tokens, query.shape[2])), key)
    past = shaped("past_key", past, (batch, past.shape[1], depth))
    before = past.shape[1] if past_sequence_length is None else past_sequence_length
    entries, rows = row_numbers(batch, length), unsqueeze(iota(batch, _INT), 1)

    def stored(new: Tensor) -> Tensor:
        if past_sequence_length is None:
            return concat([past, new], 1, growing=1 in current().kept)
        return reshape(overwrite(unsqueeze(past, 1), unsqueeze(new, 1), before), past.shape)

    def pooled(raw: Tensor, places: Tensor, at: Tensor, gates: Tensor | None = None) -> Tensor:
        """Keys from the `places` [batch, count, slots] of `raw` [batch, positions, width]."""
        count, room = places.shape[1], raw.shape[1]
        flat = apply("add", places, unsqueeze(apply("mul", rows, room), 2))
        flat = reshape(where(apply("less", places, 0), -1, flat), (batch * count, places.shape[2]))
        raw = reshape(raw, (batch * room, width))
        gates = gates and reshape(gates, raw.shape)
        at = reshape(broadcast_to(at, (batch, count)), (batch * count,))
        made = own.keys(compress(raw, flat, gates, position_bias), row_numbers(batch, count), at)
        return reshape(made, (batch, count, depth))

    if not own.gated:
        present, total = stored(reshape(key, (batch, length, depth))), before + length
        at = reshape(
            broadcast_to(apply("add", iota(length, _INT), before), (batch, length)), (tokens,)
        )
        order, seen = broadcast_to(iota(total, _INT), (batch, total)), apply("add", at, 1)
        if mask is not None:
            shown = cast(cast(shaped("mask", mask, (batch, total)), dtypes.BOOL), _INT)
            order = cast(ranked(shown, descending=True), _INT)
            seen = reshape(narrow(scan(shown, 1, "add"), 1, before, length), (tokens,))
        places = reshape(
            narrow(order, 1, 0, total // ratio * ratio), (batch, total // ratio, ratio)
        )
        keys = pooled(present, places, reshape(narrow(places, 2, 0, 1), places.shape[:2]))
        chosen, _ = own.select(q, keys, entries, at, seen)
        if mask is not None:
            chosen = where(
                apply("less", chosen, 0), -1, from_rows(order, unsqueeze(entries, 1), chosen)
            )
        return reshape(chosen, (batch, length, own.slots)), present

    buffer = given("past_proj_buffer", past_proj_buffer)
    require(buffer.rank == 4 and less(buffer.shape[2], 2 * ratio), "past_proj_buffer is too long")
    held, position_bias = buffer.shape[2], given("position_bias", position_bias, ratio, width)
    new = [
        reshape(x, (1, batch, length, width))
        for x in (key, given("gate", gate, batch, length, width))
    ]
    stream = concat(
        [shaped("past_proj_buffer", buffer, (2, batch, held, width)), concat(new, 0)], 2
    )
    overlap = ratio * less_equal(ratio, held)
    count = (held + length - overlap) // ratio
    starts = apply("mul", iota(count, _INT), ratio)
    places = broadcast_to(own.windows(apply("add", starts, overlap)), (batch, count, 2 * ratio))
    raw, gates = (reshape(narrow(stream, 0, i, 1), stream.shape[1:]) for i in (0, 1))
    present = stored(
        cast(pooled(raw, places, apply("add", starts, before * ratio), gates), past.dtype)
    )
    at = positions_of(given("position_ids", position_ids, batch, length))
    weights = reshape(given("head_weights", head_weights, batch, length, q.shape[1]), q.shape[:2])
    keys, seen = (
        narrow(present, 1, 0, before + count),
        apply("min", own.closed_by(at), before + count),
    )
    chosen, _ = own.select(q, keys, entries, at, seen, weights)
    kept = select(less(0, count), overlap + (count - 1) * ratio, 0)
    return (
        reshape(chosen, (batch, length, own.slots)),
        present,
        narrow(stream, 2, kept, held + length - kept),
    )
