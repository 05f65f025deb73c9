"""Attention to the keys that a layout of blocks, or an indexer, has selected."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, per_element
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.elementwise import apply, cast, full, retype, where
from onnxide.ir.guards import decide, require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, all_of, ceil_div, equal, less, less_equal, minimum
from onnxide.ir.views import broadcast_to, narrow, permute, reshape, unsqueeze
from onnxide.kernels.attention.caches import Coding, Count, insert, on_gpu
from onnxide.kernels.attention.fused import attend, masked
from onnxide.kernels.attention.heads import (
    default_scale,
    join_heads,
    normed_and_rotated,
    scale_step,
    split_projections,
)
from onnxide.kernels.attention.pages import write_pages
from onnxide.kernels.attention.spans import hiding_steps, span_of
from onnxide.kernels.attention.sparse import (
    Source,
    attend_to_selected,
    from_rows,
    listed,
    row_numbers,
)
from onnxide.kernels.checks import require_choice, shaped
from onnxide.kernels.movement.rearrange import concat, gather, iota
from onnxide.ops.registry import HostSize, op

_DOMAIN = "com.microsoft"


def _written(past: Tensor | None, new: Tensor, start: Count, total: Size) -> Tensor:
    """A buffer that takes `new` at `start`, and keeps what it holds after that."""
    if past is None:
        return insert(None, new, start, total)
    require(past.rank == 4 and past.dtype is new.dtype, f"the cache {past} does not suit {new}")
    room = past.shape[2]
    past = shaped("a cache", past, (*new.shape[:2], room, new.shape[3]))
    if decide(less(room, total)):
        return insert(past, new, start, total)
    end = apply("add", on_gpu(start), new.shape[2])
    filled = apply("less", unsqueeze(iota(room, dtypes.INT32), 1), end)
    return where(filled, insert(past, new, start, room), past)


def _positions(start: Count, batch: Size, length: Size) -> Tensor:
    first = reshape(broadcast_to(on_gpu(start), (batch, 1, 1, 1)), (batch, 1))
    return apply("add", iota(length, dtypes.INT32), first)


@op(domain=_DOMAIN)
def SparseAttention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    block_row_indices: Tensor | None = None,
    block_col_indices: Tensor | None = None,
    total_sequence_length: HostSize | None = None,
    key_total_sequence_lengths: Tensor | None = None,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    sparse_block_size: int,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
) -> tuple[Tensor, ...]:
    starts, columns, total = block_row_indices, block_col_indices, total_sequence_length
    if not (starts and columns and key_total_sequence_lengths) or total is None:
        raise ModelError("the layouts and both sequence lengths are needed")
    require(sparse_block_size > 0, "sparse_block_size must be positive")
    require(starts.rank == columns.rank == 2, "the layouts must be matrices")
    layouts = all_of(less(0, starts.size), equal(starts.shape[0], columns.shape[0]))
    require(layouts, "the rows and the columns must describe the same layouts")
    q, k, v = split_projections(query, key, value, num_heads, kv_num_heads)
    batch, _, length, depth = q.shape
    require(less_equal(length, total), f"the total length, {total}, is below the new {length}")
    ends = shaped("key_total_sequence_lengths", key_total_sequence_lengths, (batch,))
    span = span_of(apply("sub", ends, 1), length, equal(length, total), None)
    at = _positions(span.start, batch, length)
    tables = (cos_cache, sin_cache) if do_rotary else None
    q, k = normed_and_rotated(q, k, at, tables, interleaved=bool(rotary_interleaved))
    present = [_written(*pair, span.start, total) for pair in ((past_key, k), (past_value, v))]

    blocks = (batch, num_heads, length, ceil_div(total, sparse_block_size))
    visible = per_element(
        "attention/listed_blocks.wgsl",
        blocks,
        dtypes.BOOL,
        cost=32,
        rows=apply("div", at, sparse_block_size),
        starts=cast(starts, dtypes.INT32),
        columns=cast(columns, dtypes.INT32),
        misfit=Fault("a position lies beyond the layout's blocks"),
    )
    visible = broadcast_to(unsqueeze(visible, 4), (*blocks, sparse_block_size))
    visible = narrow(reshape(visible, (*blocks[:3], blocks[3] * sparse_block_size)), 3, 0, total)
    hiding, limit, _ = hiding_steps(span, length, total, True, 0)
    keys, values = (narrow(x, 2, 0, total) for x in present)
    steps = [scale_step(scale, depth), masked(visible), *hiding]
    return join_heads(attend(q, keys, values, steps, causal=limit, zero_hidden=True)), *present


def _selection(indices: Tensor | None, counts: Tensor | None, tokens: Size) -> Tensor:
    if indices is None or counts is None or indices.rank != 2:
        raise ModelError("selected_indices must be a matrix, and selected_counts given")
    indices = shaped("selected_indices", indices, (tokens, indices.shape[1]))
    return listed(cast(indices, dtypes.INT32), shaped("selected_counts", counts, (tokens,)))


def _below(places: Tensor, ends: Tensor) -> Tensor:
    return where(apply("less", places, ends), places, -1)


def _window(at: Tensor, size: int, count: Size) -> Tensor:
    """`count` positions from where the window of each of `at` opens. Without a size, that is 0."""
    first = apply("max", apply("sub", at, min(size, 2**30) - 1 if size > 0 else 2**30), 0)
    return apply("add", first, iota(count, dtypes.INT32))


def _auxiliary(keys: Tensor | None, values: Tensor | None, shared: int) -> tuple[Tensor, Tensor]:
    values = values or (keys if shared else None)
    if keys is None or values is None or not keys.rank == values.rank == 4:
        raise ModelError("the auxiliary keys and values must be given, with rank 4")
    return keys, values


def _modes(mode: str, source: str) -> tuple[bool, bool]:
    """Whether a local window is read too, and whether the selection is of auxiliary keys."""
    require_choice("attention_mode", mode, ("selected_only", "local_plus_selected"))
    require_choice("selected_kv_source", source, ("main", "auxiliary"))
    return mode == "local_plus_selected", source == "auxiliary"


@op(domain=_DOMAIN)
def DynamicSparseAttention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    auxiliary_key: Tensor | None = None,
    auxiliary_value: Tensor | None = None,
    selected_indices: Tensor | None = None,
    selected_counts: Tensor | None = None,
    seqlens_k: Tensor | None = None,
    total_sequence_length: HostSize | None = None,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    position_ids: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    head_sink: Tensor | None = None,
    committed_length: Tensor | None = None,
    key_scale: Tensor | None = None,
    value_scale: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    attention_mode: str = "selected_only",
    auxiliary_kv_shared: int = 0,
    do_rotary: int = 0,
    is_causal: int = 1,
    local_window_size: int = -1,
    output_bf16: int = 0,
    qk_norm_epsilon: float = 1e-6,
    rotary_interleaved: int = 0,
    rotary_offset: int = 0,
    scale: float = 0.0,
    selected_kv_source: str = "main",
    smooth_softmax: int = 0,
    outputs: int,
) -> tuple[Tensor, ...]:
    if committed_length or outputs > 3:
        raise UnsupportedError("the checks of onnxruntime's CUDA provider are not made")
    if seqlens_k is None or total_sequence_length is None:
        raise ModelError("the sequence lengths are missing")
    local, auxiliary = _modes(attention_mode, selected_kv_source)
    require(local == auxiliary, f"{attention_mode} does not go with {selected_kv_source} keys")
    require(is_causal == 1, "is_causal must be 1")
    require(local_window_size > 0 or not local, "local_plus_selected needs a local_window_size")
    q, k, v = split_projections(query, key, value, num_heads, kv_num_heads)
    batch, _, length, depth = q.shape
    start = span_of(shaped("seqlens_k", seqlens_k, (batch,)), length, 0, None).start
    at = _positions(start, batch, length)
    q, k = normed_and_rotated(
        q,
        k,
        shaped("position_ids", position_ids, at.shape) if position_ids else at,
        (cos_cache, sin_cache) if do_rotary else None,
        (q_norm_weight, k_norm_weight, qk_norm_epsilon),
        interleaved=bool(rotary_interleaved),
        offset=rotary_offset,
    )
    present, main = [], []
    for past, new, steps in ((past_key, k, key_scale), (past_value, v, value_scale)):
        held = past.dtype if past else dtypes.INT8 if steps else new.dtype
        require((held is dtypes.INT8) == bool(steps), "an int8 cache and its scales go together")
        coding = Coding(held, steps and reshape(steps, (kv_num_heads, 1, depth)))
        present.append(_written(past, cast(coding.encode(new), held), start, total_sequence_length))
        main.append(coding.decode(present[-1], q.dtype))

    tokens = batch * length
    entries, at = row_numbers(batch, length), reshape(at, (tokens, 1))
    chosen, ends = _selection(selected_indices, selected_counts, tokens), apply("add", at, 1)
    near = (
        _window(at, local_window_size, minimum(local_window_size, main[0].shape[2]))
        if local
        else chosen
    )
    sources = [Source(main[0], main[1], entries, _below(near, ends))]
    if auxiliary:
        keys, values = _auxiliary(auxiliary_key, auxiliary_value, auxiliary_kv_shared)
        require(equal(keys.shape[0], batch), f"auxiliary_key must have a batch of {batch}")
        sources.append(Source(keys, values, entries, chosen))
    sink = head_sink or (full((num_heads,), 0, dtypes.FLOAT32) if smooth_softmax else None)
    rows = reshape(permute(q, (0, 2, 1, 3)), (tokens, num_heads, depth))
    y = attend_to_selected(rows, sources, default_scale(scale, depth), sink)
    y = reshape(y, (batch, length, num_heads * depth))
    return retype(y, dtypes.BFLOAT16) if output_bf16 else y, *present


@op(domain=_DOMAIN)
def SparsePagedAttention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    key_cache: Tensor | None = None,
    value_cache: Tensor | None = None,
    offsets: Tensor | None = None,
    past_seqlens: Tensor | None = None,
    block_table: Tensor | None = None,
    slot_mapping: Tensor | None = None,
    selected_indices: Tensor | None = None,
    selected_counts: Tensor | None = None,
    auxiliary_key: Tensor | None = None,
    auxiliary_value: Tensor | None = None,
    auxiliary_lengths: Tensor | None = None,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    head_sink: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    attention_metadata: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    attention_mode: str = "selected_only",
    auxiliary_cache_layout: str = "contiguous",
    auxiliary_kv_shared: int = 0,
    do_rotary: int = 0,
    is_causal: int = 1,
    k_quant_type: str = "NONE",
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    rotary_interleaved: int = 0,
    rotary_offset: int = 0,
    scale: float = 0.0,
    selected_kv_source: str = "main",
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> tuple[Tensor, ...]:
    del attention_metadata
    require_choice("auxiliary_cache_layout", auxiliary_cache_layout, ("contiguous",))
    local, auxiliary = _modes(attention_mode, selected_kv_source)
    step = write_pages(
        (query, key, value),
        (num_heads, kv_num_heads),
        [(key_cache, k_quant_type, k_scale), (value_cache, v_quant_type, v_scale)],
        (offsets, past_seqlens, block_table, slot_mapping),
        tables=(cos_cache, sin_cache) if do_rotary else None,
        norms=(q_norm_weight, k_norm_weight, qk_norm_epsilon),
        interleaved=bool(rotary_interleaved),
        offset=rotary_offset,
    )
    (tokens, depth), (batch, pages) = step.q.shape[2:], step.table.shape
    blocks, block_size = step.caches[0].shape[:2]
    own, at = step.ragged.sequence, unsqueeze(step.at, 1)
    lengths = apply("add", step.past, step.ragged.lengths)
    ends = apply("add", at, 1) if is_causal else unsqueeze(gather(lengths, own, 0), 1)
    ends, room = apply("min", ends, pages * block_size), pages * block_size
    chosen, near, sources = _selection(selected_indices, selected_counts, tokens), [], []
    if local:
        bounded = is_causal and local_window_size > 0
        near = [
            _window(at, local_window_size, minimum(local_window_size, room) if bounded else room)
        ]
    if auxiliary:
        keys, values = (
            permute(x, (0, 2, 1, 3))
            for x in _auxiliary(auxiliary_key, auxiliary_value, auxiliary_kv_shared)
        )
        require(equal(keys.shape[0], batch), f"auxiliary_key must have a batch of {batch}")
        if auxiliary_lengths:
            filled = gather(shaped("auxiliary_lengths", auxiliary_lengths, (batch,)), own, 0)
            chosen = _below(chosen, unsqueeze(filled, 1))
        sources.append(Source(keys, values, own, chosen))
    else:
        # A key that lies in the window too counts once.
        near.append(_below(chosen, _window(at, local_window_size, 1)) if local else chosen)
    if near:
        places = _below(concat(near, 1), ends)
        block = from_rows(step.table, unsqueeze(own, 1), apply("div", places, block_size))
        slots = apply("add", apply("mul", block, block_size), apply("mod", places, block_size))
        keys, values = (
            coding.decode(
                permute(reshape(x, (1, blocks * block_size, *x.shape[2:])), (0, 2, 1, 3)),
                query.dtype,
            )
            for x, coding in zip(step.caches, step.codings, strict=True)
        )
        slots = where(apply("less", places, 0), -1, slots)
        sources.append(Source(keys, values, full((tokens,), 0, dtypes.INT32), slots))
    rows = reshape(permute(step.q, (0, 2, 1, 3)), (tokens, num_heads, depth))
    y = attend_to_selected(rows, sources, default_scale(scale, depth), head_sink, softcap)
    return reshape(y, (tokens, num_heads * depth)), *step.caches
