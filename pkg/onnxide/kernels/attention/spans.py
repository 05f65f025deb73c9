"""Where a step's queries lie in a cache whose batch entries differ in length, and what follows."""

from __future__ import annotations

from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.ir.elementwise import apply, cast, where
from onnxide.ir.guards import decide, require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.primitives import Step
from onnxide.ir.symbolic import Expr, Size, all_of, equal, less, less_equal, maximum, select
from onnxide.ir.views import narrow, reshape, unsqueeze
from onnxide.kernels.attention.caches import Count, evicted, insert, on_gpu, shifted
from onnxide.kernels.attention.fused import masked
from onnxide.kernels.attention.heads import (
    extend_cache,
    per_batch,
    window_steps,
)
from onnxide.kernels.movement.rearrange import iota, zero


class Span(NamedTuple):
    """Where a step's queries lie among the keys."""

    start: Count
    end: Count
    """Keys from here on are padding."""
    counts: Tensor | None = None
    """How many of the queries are real, if the node says so."""

    def moved(self, back: Tensor) -> Span:
        start, end = (apply("sub", on_gpu(x), back) for x in (self.start, self.end))
        return Span(start, end, self.counts)


def span_of(lasts: Tensor, length: Size, first: Size, counts: Tensor | None) -> Span:
    """Each batch entry's queries end at its own last key. A first prompt's start at zero."""
    if counts is not None:
        require(equal(counts.size, lasts.size), "query_seqlens must be as long as seqlens_k")
        ends, counts = apply("add", per_batch(lasts), 1), per_batch(counts)
        return Span(apply("sub", ends, counts), ends, counts)
    if lasts.host is not None and lasts.host.size == 1:
        last: Any = lasts.host.flat[0]
        end = (last if isinstance(last, Expr) else int(last)) + 1
        start = select(first, 0, end - length)
        require(less_equal(0, start), f"seqlens_k, {end - 1}, is too small for {length} queries")
        return Span(start, end)
    ends = apply("add", per_batch(lasts), 1)
    if first == 1:
        return Span(0, ends)
    return Span(where(literal(first, dtypes.BOOL), 0, apply("sub", ends, length)), ends)


def rotary_positions(
    ids: Tensor | None, span: Span, batch: Size, length: Size, first: Size
) -> Tensor:
    """A first prompt counts on from the first of `ids`. Padding takes a position that exists."""
    steps = iota(length, dtypes.INT32)
    if ids is None:
        start = span.start
        at = apply("add", steps, reshape(start, (batch, 1)) if isinstance(start, Tensor) else start)
    else:
        require(less(0, ids.size), "position_ids is empty")
        flat = cast(reshape(ids, (ids.size,)), dtypes.INT32)
        at = apply("add", steps, narrow(flat, 0, 0, 1))
        if decide(less(ids.size, batch * length)):
            require(first, f"position_ids must have {batch * length} values")
        else:
            given = reshape(narrow(flat, 0, 0, batch * length), (batch, length))
            at = where(literal(first, dtypes.BOOL), at, given)
    if span.counts is None:
        return at
    return where(apply("less", steps, reshape(span.counts, (batch, 1))), at, 0)


def extend(
    past: list[Tensor], new: list[Tensor], span: Span, total: Size, grows: bool
) -> tuple[list[Tensor], list[Tensor]]:
    """The present keys and values, and the part of them that attention reads.

    Unless later steps will append too, a cache keeps the plain layout that those give.
    """
    cached = past[0].shape[2] if past else 0
    if not new:
        require(less_equal(total, cached), f"a borrowed cache of {cached} cannot hold {total}")
        filled = apply("less", unsqueeze(iota(cached, dtypes.INT32), 1), on_gpu(span.end))
        present = [where(filled, x, zero(x.dtype)) for x in past]
        return present, [narrow(x, 2, 0, total) for x in past]
    olds = [*past, None, None]
    if not isinstance(span.start, Tensor) and decide(
        all_of(equal(span.start, cached), equal(cached + new[0].shape[2], total))
    ):
        present = [extend_cache(olds[i], new[i], i + 1 if grows else None) for i in (0, 1)]
        return present, present
    room = maximum(cached, total)
    present = [insert(olds[i], new[i], span.start, room, span.counts) for i in (0, 1)]
    return present, [narrow(x, 2, 0, total) for x in present]


def slide(
    past: list[Tensor], new: list[Tensor], span: Span, window: int
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    """As `extend`, for a window-sized cache; and the position at which the part read begins."""
    require(bool(past and new and window), "sliding_window_cache needs a window, a past and keys")
    capacity, length = past[0].shape[2], new[0].shape[2]
    require(less_equal(window, capacity), f"a cache of {capacity} cannot hold a window of {window}")
    before, after = (evicted(seen, capacity, window) for seen in (span.start, span.end))
    start = span.moved(before).start
    staged = [insert(past[i], new[i], start, capacity + length, span.counts) for i in (0, 1)]
    present = [shifted(x, 2, apply("sub", after, before), capacity) for x in staged]
    # One query finds all of its window in the present, so nothing else is stored.
    return (present, present, after) if decide(equal(length, 1)) else (present, staged, before)


def hiding_steps(
    span: Span, queries: Size, keys: Size, causal: bool, window: int
) -> tuple[list[Step], Size | None, int | None]:
    """The steps that hide keys from queries, and the causal limit and window to give `attend`."""
    start, end, counts = span
    key, query = iota(keys, dtypes.INT32), unsqueeze(iota(queries, dtypes.INT32), 1)
    exact = start if causal and not isinstance(start, Tensor) else None
    steps = window_steps(queries, keys, start, window - 1 if exact is None else -1, -1)
    if causal and isinstance(start, Tensor):
        stop = apply("min", apply("add", apply("add", query, 1), start), on_gpu(end))
        if counts is not None:
            stop = where(apply("less", query, counts), stop, 0)
        return [*steps, masked(apply("less", key, stop))], None if counts else keys - queries, None
    if isinstance(end, Tensor) or decide(less(end, keys)):
        steps.append(masked(apply("less", key, on_gpu(end))))
    return steps, exact, window if window and exact is not None else None
