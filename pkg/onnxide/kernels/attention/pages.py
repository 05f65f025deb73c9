"""Paged caches, [blocks, positions, heads, depth], for tokens that are packed end to end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.errors import ModelError
from onnxide.ir.elementwise import apply, where
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import all_of, equal, less_equal
from onnxide.ir.views import narrow, permute, reshape, unsqueeze
from onnxide.kernels.attention.caches import Coding
from onnxide.kernels.attention.heads import normed_and_rotated, split_projections
from onnxide.kernels.checks import shaped
from onnxide.kernels.movement.ragged import Ragged
from onnxide.kernels.movement.rearrange import concat, gather, iota
from onnxide.kernels.movement.scatter import scatter


class PagedStep(NamedTuple):
    q: Tensor
    """[1, heads, tokens, depth]."""
    ragged: Ragged
    past: Tensor
    """The length of each sequence before the step."""
    at: Tensor
    """The position of each token."""
    table: Tensor
    caches: list[Tensor]
    codings: list[Coding]


def write_pages(
    projections: tuple[Tensor, Tensor | None, Tensor | None],
    heads: tuple[int, int],
    caches: Sequence[tuple[Tensor | None, str, Tensor | None]],
    layout: Sequence[Tensor | None],
    **turning: Any,
) -> PagedStep:
    """Copies of the `caches`, each given with its quant_type and scale, that hold the new tokens.

    `layout` is the offsets, the past lengths, the table of blocks and maybe each token's slot.
    """
    (query, key, value), (offsets, past, table, slot_mapping) = projections, layout
    first = caches[0][0]
    if not (first and offsets and past and table):
        raise ModelError("both caches, the offsets, past_seqlens and block_table are needed")
    require((query.rank, first.rank, table.rank) == (2, 4, 2), "a rank is wrong")
    key, value = (x and unsqueeze(x, 0) for x in (key, value))
    q, k, v = split_projections(unsqueeze(query, 0), key, value, *heads)
    tokens, depth = q.shape[2:]
    ragged, (blocks, block_size) = Ragged.of(offsets, tokens), first.shape[:2]
    (batch, pages), slots = table.shape, blocks * block_size
    fits = all_of(equal(batch, ragged.starts.size), equal(past.size, batch), less_equal(1, slots))
    require(fits, "the inputs disagree on the batch, or have no block")
    past = reshape(past, ragged.starts.shape)
    at = apply("add", ragged.position, gather(past, ragged.sequence, 0))
    q, k = normed_and_rotated(q, k, at, **turning)

    if slot_mapping is None:
        page = gather(iota(pages, dtypes.INT32), apply("div", at, block_size), 0)
        page = apply("add", apply("mul", ragged.sequence, pages), page)
        block = gather(reshape(table, (batch * pages,)), page, 0)
        slot_mapping = apply("add", apply("mul", block, block_size), apply("mod", at, block_size))
    # A row after the last takes what is not to be stored. Any later one is an error.
    wanted = where(apply("less", slot_mapping, 0), slots, slot_mapping)
    places = gather(iota(slots + 1, dtypes.UINT32), shaped("slot_mapping", wanted, (tokens,)), 0)
    step = PagedStep(q, ragged, past, at, table, [], [])
    shape, width = (blocks, block_size, heads[1], depth), heads[1] * depth
    for new, (cache, kind, steps) in zip((k, v), caches, strict=True):
        if cache is None:
            raise ModelError("both caches are needed")
        require((kind == "NONE") == (steps is None), "a quant_type and a scale go together")
        channels = (heads[1], 1, depth) if kind == "PER_CHANNEL" else ()
        coding = Coding(cache.dtype, steps and reshape(steps, channels))
        old = reshape(shaped("a cache", cache, shape), (slots, width))
        rows = reshape(permute(coding.encode(new), (0, 2, 1, 3)), (tokens, width))
        written = scatter(concat([old, narrow(old, 0, 0, 1)], 0), places, rows)
        step.caches.append(reshape(narrow(written, 0, 0, slots), shape))
        step.codings.append(coding)
    return step
