"""The attention operators that onnxruntime's tools write into models."""

from __future__ import annotations

from itertools import accumulate

from onnxide import dtypes
from onnxide.errors import UnsupportedError
from onnxide.ir.elementwise import apply, cast, full, retype, where
from onnxide.ir.guards import decide, require, specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, equal
from onnxide.ir.views import narrow, permute, reshape, unsqueeze
from onnxide.kernels.attention.fused import Step, attend, biased, scores
from onnxide.kernels.attention.heads import (
    extend_cache,
    join_heads,
    per_batch,
    rotate,
    scale_step,
    split_heads,
)
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.movement.rearrange import concat, iota
from onnxide.ops.registry import op

_DOMAIN = "com.microsoft"


def _pieces(x: Tensor, widths: list[Size]) -> list[Tensor]:
    starts = accumulate(widths, initial=0)
    return [narrow(x, -1, start, width) for start, width in zip(starts, widths, strict=False)]


def _padding_step(mask: Tensor, batch: Size, queries: Size, keys: Size, penalty: float) -> Step:
    """The mask is lengths, ends and then starts, or a flag for each key or each score."""
    if mask.rank == 1:
        key = iota(keys, dtypes.INT32)
        visible = apply("less", key, per_batch(narrow(mask, 0, 0, batch)))
        if decide(equal(mask.size, 2 * batch)):
            started = apply("greater_equal", key, per_batch(narrow(mask, 0, batch, batch)))
            visible = apply("and", visible, started)
        else:
            known = equal(mask.size, batch) + equal(mask.size, 3 * batch + 2)
            require(known, f"a mask of {mask.size} values does not suit a batch of {batch}")
    else:
        if mask.rank == 4:
            mask = narrow(narrow(mask, 2, keys - queries, queries), 3, 0, keys)
        while mask.rank < 4:
            mask = unsqueeze(mask, 1)
        visible = apply("greater", mask, 0)
    return biased(where(visible, full((), 0.0, dtypes.FLOAT32), penalty))


def _steps(
    q: Tensor, k: Tensor, scale: float, mask: Tensor | None, bias: Tensor | None, penalty: float
) -> list[Step]:
    steps = [scale_step(scale, q.shape[3])]
    if mask is not None:
        steps.append(_padding_step(mask, q.shape[0], q.shape[2], k.shape[2], penalty))
    return steps if bias is None else [*steps, biased(bias)]


@op(domain=_DOMAIN)
def Attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask_index: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: list[int] | None = None,
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> tuple[Tensor, ...]:
    del past_sequence_length, rotary_embedding_dim
    if do_rotary or past_present_share_buffer:
        raise UnsupportedError("do_rotary and past_present_share_buffer are not implemented")
    projected = matmul(x, weights)
    if bias is not None:
        projected = apply("add", projected, bias)
    widths: list[Size] = [*qkv_hidden_sizes] if qkv_hidden_sizes else [weights.shape[1] // 3] * 3
    require(equal(sum(widths), weights.shape[1]), f"the weights do not split into {widths}")
    q, k, v = (split_heads(piece, num_heads) for piece in _pieces(projected, widths))
    if past is not None:
        old = [reshape(narrow(past, 0, half, 1), past.shape[1:]) for half in (0, 1)]
        k, v = concat([old[0], k], 2), concat([old[1], v], 2)
    steps = _steps(q, k, scale, mask_index, attention_bias, mask_filter_value)
    y = join_heads(
        attend(q, k, v, steps, causal=k.shape[2] - q.shape[2] if unidirectional else None)
    )
    return (y,) if outputs < 2 else (y, concat([unsqueeze(k, 0), unsqueeze(v, 0)], 0))


@op(domain=_DOMAIN)
def MultiHeadAttention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    key_padding_mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> tuple[Tensor, ...]:
    if past_sequence_length is not None or cache_indirection is not None:
        raise UnsupportedError("a shared cache buffer and cache_indirection are not implemented")
    parts = [part for x in (query, key, value) if x is not None for part in _unpacked(x)]
    require(len(parts) == 3, "expected a query, a key and a value, packed or not")
    heads = [part if part.rank == 4 else split_heads(part, num_heads) for part in parts]
    if bias is not None:
        biases = _pieces(bias, [num_heads * part.shape[3] for part in heads])
        # Keys and values that come by head are a cache, and have their bias already.
        given_by_head = key is not None and key.rank == 4
        for i in range(1 if given_by_head else 3):
            heads[i] = apply("add", heads[i], reshape(biases[i], (num_heads, 1, heads[i].shape[3])))
    q, k, v = heads[0], extend_cache(past_key, heads[1], 1), extend_cache(past_value, heads[2], 2)
    steps = _steps(q, k, scale, key_padding_mask, attention_bias, mask_filter_value)
    causal = (0 if past_key is None else past_key.shape[2]) if unidirectional else None
    results = (join_heads(attend(q, k, v, steps, causal=causal)), k, v)
    return results if outputs < 4 else (*results, retype(scores(q, k, steps, causal), q.dtype))


def _unpacked(x: Tensor) -> list[Tensor]:
    """The tensors in [batch, positions, heads, count, depth], by head; any other as it is."""
    if x.rank != 5:
        return [x]
    count = specialize(x.shape[3], "it is the number of packed tensors")
    shape = (*x.shape[:3], x.shape[4])
    return [permute(reshape(narrow(x, 3, i, 1), shape), (0, 2, 1, 3)) for i in range(count)]


@op(domain=_DOMAIN)
def RotaryEmbedding(
    x: Tensor,
    position_ids: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    del is_packed_batching, scale  # Neither changes onnxruntime's result.
    half = specialize(cos_cache.shape[-1], "it gives the size of a head")
    if x.rank == 3 and not num_heads:
        require(half > 0, "the tables are empty")
        num_heads = specialize(x.shape[2], "it gives the number of heads") // (2 * half)
    heads = x if x.rank == 4 else split_heads(x, num_heads)
    require(
        rotary_embedding_dim // 2 <= half,
        f"the tables are narrower than {rotary_embedding_dim // 2}",
    )
    tables = [
        narrow(table, 1, 0, rotary_embedding_dim // 2 or half) for table in (cos_cache, sin_cache)
    ]
    if position_ids.rank < 2:
        first = cast(reshape(position_ids, ()), dtypes.INT32)
        position_ids = apply("add", iota(heads.shape[2], dtypes.INT32), first)
    y = rotate(heads, tables[0], tables[1], position_ids, interleaved=bool(interleaved))
    return y if x.rank == 4 else join_heads(y)
