"""The indexer of sparse attention for tokens that are packed end to end, with a fixed state."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.errors import UnsupportedError
from onnxide.ir.elementwise import apply, cast, full, where
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Size
from onnxide.ir.views import narrow, reshape, unsqueeze
from onnxide.kernels.attention.indexer import Indexer, given, positions_of
from onnxide.kernels.attention.sparse import compress, from_rows, listed, ranked
from onnxide.kernels.checks import require_choice, shaped
from onnxide.kernels.movement.ragged import Ragged
from onnxide.kernels.movement.rearrange import concat, gather_or_zeros, iota, pad
from onnxide.kernels.movement.scatter import scatter
from onnxide.kernels.reduce.rows import reduce
from onnxide.ops.registry import op

_DOMAIN = "com.microsoft"
_INT = dtypes.INT32


class _Stream(NamedTuple):
    """Each sequence's buffered projections, followed by its new ones."""

    ragged: Ragged
    held: Tensor
    room: int

    def joined(self, buffer: Tensor, new: Tensor) -> Tensor:
        return concat([reshape(buffer, (self.held.size * self.room, new.shape[1])), new], 0)

    def rows(self, sequences: Tensor, places: Tensor) -> Tensor:
        """Where `places` lie in what is `joined`; -1 if they are negative."""
        held, starts = (gather_or_zeros(x, sequences, 0) for x in (self.held, self.ragged.starts))
        late = apply("add", apply("sub", starts, held), self.held.size * self.room)
        first = where(apply("less", places, held), apply("mul", sequences, self.room), late)
        return where(apply("less", places, 0), -1, apply("add", first, places))


def _clamped(x: Tensor, most: Size) -> Tensor:
    return apply("min", apply("max", x, 0), most)


def _status(
    own: Indexer, raw: list[Tensor], valid: list[Tensor], past: Tensor, overflows: Tensor
) -> Tensor:
    """1 for a sequence whose lengths contradict each other, and 2 for one whose state is full."""
    right = apply("and", *(apply("equal", *pair) for pair in zip(raw, valid, strict=True)))
    implied = apply("add", apply("mul", valid[0], own.ratio), valid[1])
    fits = apply("greater_equal", past, 0) if own.gated else apply("equal", past, implied)
    return where(apply("and", right, fits), apply("mul", cast(overflows, _INT), 2), 1)


@op(domain=_DOMAIN)
def PackedSparseAttentionIndexer(
    query: Tensor,
    key: Tensor | None = None,
    query_norm_weight: Tensor | None = None,
    key_norm_weight: Tensor | None = None,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    offsets: Tensor | None = None,
    past_sequence_lengths: Tensor | None = None,
    gate: Tensor | None = None,
    position_bias: Tensor | None = None,
    head_weights: Tensor | None = None,
    position_ids: Tensor | None = None,
    past_key_state: Tensor | None = None,
    past_kv_buffer: Tensor | None = None,
    past_gate_buffer: Tensor | None = None,
    past_state_lengths: Tensor | None = None,
    capture_count: Tensor | None = None,
    state_update_active: Tensor | None = None,
    indexshare_mode: Tensor | None = None,
    *merged: Tensor | None,
    state_capacity: int,
    indexshare_state_policy: str = "default",
    max_output_entries: int = 0,
    state_update_capacity: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    del indexshare_state_policy
    if indexshare_mode or merged or max_output_entries:
        raise UnsupportedError("sharing a selection between layers is not implemented")
    require(query.rank == 2 and state_capacity > 0, "expected rows of queries, and a capacity")
    ragged = Ragged.of(given("cumulative_sequence_lengths", offsets), query.shape[0])
    tokens, batch, sequence = query.shape[0], ragged.starts.size, ragged.sequence
    own = Indexer.of(
        (query_norm_weight, key_norm_weight, cos_cache, sin_cache), batch, **attributes
    )
    depth, ratio, width, room = own.depth, own.ratio, own.depth * (1 + own.gated), 2 * own.ratio - 1
    q, key = own.split(query, key and shaped("key", key, (tokens, width)))
    past = given("past_sequence_lengths", past_sequence_lengths, batch)
    state = given("past_key_state", past_key_state, batch, state_capacity, depth)
    lengths = given("past_state_lengths", past_state_lengths, batch, 2)
    raw = [reshape(narrow(lengths, 1, i, 1), (batch,)) for i in (0, 1)]
    before, held = (
        _clamped(raw[0], state_capacity),
        _clamped(raw[1], room if own.gated else ratio - 1),
    )
    # A gated buffer starts with the last whole window, which the next one pools too.
    overlap = apply("div", held, ratio)
    made = apply("sub", apply("div", apply("add", held, ragged.lengths), ratio), overlap)
    overflows = apply("greater", apply("add", before, made), state_capacity)
    status = _status(own, raw, [before, held], past, overflows)
    accepted = cast(apply("equal", status, 0), _INT)
    made, taken = apply("mul", made, accepted), apply("mul", ragged.lengths, accepted)

    def of_token(x: Tensor) -> Tensor:
        return gather_or_zeros(x, sequence, 0)

    stream, buffers, new = _Stream(ragged, held, room), [past_kv_buffer], [key]
    if own.gated:
        buffers, new = [*buffers, past_gate_buffer], [key, given("gate", gate, tokens, width)]
        position_bias = given("position_bias", position_bias, ratio, width)
        head_weights = given("head_weights", head_weights, *q.shape[:2])
    olds = [given("a past buffer", x, batch, room, width) for x in buffers]
    joined = [stream.joined(*pair) for pair in zip(olds, new, strict=True)]

    # Each token that closes a window makes that window's key.
    end = apply("add", apply("add", of_token(held), ragged.position), 1)
    closes = apply("equal", apply("mod", end, ratio), 0)
    closes = apply("and", closes, cast(of_token(accepted), dtypes.BOOL))
    windows = stream.rows(unsqueeze(sequence, 1), own.windows(apply("sub", end, ratio)))
    windows = where(unsqueeze(closes, 1), windows, -1)
    entry = apply(
        "add", apply("div", end, ratio), of_token(apply("sub", apply("sub", before, overlap), 1))
    )
    pooled = compress(joined[0], windows, joined[1] if own.gated else None, position_bias)
    keys = cast(own.keys(pooled, sequence, apply("mul", entry, ratio)), state.dtype)
    # A row after the last takes those of the other tokens.
    slots = batch * state_capacity
    places = where(closes, apply("add", apply("mul", sequence, state_capacity), entry), slots)
    old = reshape(state, (slots, depth))
    written = scatter(concat([old, narrow(old, 0, 0, 1)], 0), cast(places, dtypes.UINT32), keys)
    state = reshape(narrow(written, 0, 0, slots), state.shape)

    dropped = apply(
        "mul", apply("max", apply("sub", apply("add", made, overlap), int(own.gated)), 0), ratio
    )
    after, left = apply("add", before, made), apply("sub", apply("add", held, taken), dropped)
    each, slot = unsqueeze(iota(batch, _INT), 1), iota(room, _INT)
    rows = stream.rows(each, apply("add", unsqueeze(dropped, 1), slot))
    filled = unsqueeze(apply("less", slot, unsqueeze(left, 1)), 2)
    present = [
        where(filled, gather_or_zeros(x, rows, 0), old) for x, old in zip(joined, olds, strict=True)
    ]

    if own.gated:
        at = positions_of(given("position_ids", position_ids, tokens))
        seen = apply("min", own.closed_by(at), of_token(after))
    else:
        at = apply("add", of_token(past), ragged.position)
        seen = apply("add", at, 1)
    selection = own.select(
        q, state, sequence, at, apply("mul", seen, of_token(accepted)), head_weights
    )

    update = full((batch, state_update_capacity, depth), 0, key.dtype)
    if state_update_capacity:
        ends, wanted = ragged._replace(lengths=taken).captured(capture_count, state_update_capacity)
        if state_update_active:
            wanted = apply("and", wanted, cast(state_update_active, dtypes.BOOL))
        steps = where(unsqueeze(closes, 1), cast(keys, key.dtype), key)
        rows = apply("add", apply("sub", ends, 1), unsqueeze(ragged.starts, 1))
        update = where(unsqueeze(wanted, 2), gather_or_zeros(steps, rows, 0), update)
    lengths = concat([unsqueeze(after, 1), unsqueeze(left, 1)], 1)
    return (
        *selection,
        state,
        present[0],
        present[-1],
        lengths,
        update,
        full((tokens,), 0, _INT),
        status,
    )


@op(domain=_DOMAIN)
def PackedSparseAttentionIndexerMerge(
    base_indices: Tensor,
    base_counts: Tensor,
    base_row_indices: Tensor,
    range_starts: Tensor | None = None,
    range_ends: Tensor | None = None,
    additional_indices: Tensor | None = None,
    additional_counts: Tensor | None = None,
    *,
    max_output_entries: int,
    policy_mode: str,
) -> tuple[Tensor, ...]:
    require_choice("policy_mode", policy_mode, ("append_range", "append_indices"))
    require(base_indices.rank == 2 and max_output_entries > 0, "expected a matrix, and a width")
    queries, most = base_row_indices.size, max_output_entries
    picks = shaped("base_row_indices", base_row_indices, (queries,))
    counts = shaped("base_counts", base_counts, base_indices.shape[:1])
    parts = [(gather_or_zeros(base_indices, picks, 0), gather_or_zeros(counts, picks, 0))]
    wrong = [apply("less", picks, 0), apply("greater_equal", picks, counts.size)]
    if policy_mode == "append_range":
        starts, ends = (given("a range's bound", x, queries) for x in (range_starts, range_ends))
        wrong += [apply("less", starts, 0), apply("less", ends, starts)]
        # One more than fits is enough to show that a range is too long.
        members = apply("add", unsqueeze(starts, 1), iota(most + 1, _INT))
        parts.append((members, apply("min", apply("sub", ends, starts), most + 1)))
    else:
        more = given("additional_indices", additional_indices)
        more = given("additional_indices", more, queries, *more.shape[-1:])
        parts.append((more, given("additional_counts", additional_counts, queries)))
    for indices, count in parts:
        negative = listed(cast(apply("less", indices, 0), _INT), count)
        wrong += [apply("less", count, 0), apply("greater", count, indices.shape[1])]
        wrong.append(apply("greater", reduce(negative, [1], "max", keepdims=False), 0))

    # Sorted, a repeat follows the first of its kind. Sorted back, the repeats go to the end.
    values, rows = concat([listed(*part) for part in parts], 1), unsqueeze(iota(queries, _INT), 1)
    width, order = values.shape[1], cast(ranked(values), _INT)
    values = from_rows(values, rows, order)
    previous = pad(values, (0, 1), (0, -1), fill=literal(-1, _INT))
    fresh = apply("greater", values, previous)
    count = reduce(cast(fresh, _INT), [1], "add", keepdims=False)
    status = where(
        functools.reduce(lambda a, b: apply("or", a, b), wrong),
        1,
        apply("mul", cast(apply("greater", count, most), _INT), 2),
    )
    count = where(apply("equal", status, 0), count, 0)
    merged = from_rows(values, rows, ranked(where(fresh, order, width)))
    return listed(pad(merged, (0, 0), (0, most - width)), count), count, status
