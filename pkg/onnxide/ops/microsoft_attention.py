"""The attention operators that onnxruntime's tools write into models."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, once, per_element, u32
from onnxide.errors import ModelError
from onnxide.ir.elementwise import apply, cast, full, retype, where
from onnxide.ir.guards import decide, require, specialize
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.primitives import Step
from onnxide.ir.symbolic import Size, all_of, equal, less, less_equal
from onnxide.ir.views import narrow, permute, reshape, unsqueeze
from onnxide.kernels.attention.caches import overwrite
from onnxide.kernels.attention.fused import attend, biased, masked, positions, scores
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
from onnxide.ops.quantization import MatMulIntegerToFloat
from onnxide.ops.registry import HostSize, op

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


def _cached(
    past: Tensor | None, new: Tensor, filled: Size | None, output: int | None
) -> tuple[Tensor, Tensor]:
    """The present keys or values, and the part of them in use. `filled` is for a roomy cache."""
    if past is None or filled is None:
        present = extend_cache(past, new, output)
        return present, present
    present = overwrite(past, new, filled)
    return present, narrow(present, 2, 0, filled + new.shape[2])


def _turned(x: Tensor, start: Size, width: int) -> Tensor:
    """GPT-NeoX's rotation, with no tables to take it from."""
    half = (width or specialize(x.shape[3], "it gives the frequencies")) // 2
    rates = literal(10000.0 ** (-np.arange(half) / half), dtypes.FLOAT32)
    at = iota(x.shape[2], dtypes.INT32)
    angles = apply("mul", unsqueeze(cast(apply("add", at, start), dtypes.FLOAT32), 1), rates)
    return rotate(x, apply("cos", angles), apply("sin", angles), at, interleaved=False)


def _self_attention(
    projected: Tensor,
    widths: list[int] | None,
    heads: int,
    past: Tensor | None,
    filled: Size | None,
    *,
    rotary: int | None,
    causal: bool,
    steps: Callable[[Tensor, Tensor], list[Step]],
) -> tuple[Tensor, ...]:
    """`projected` holds queries, keys and values side by side. `rotary` is the width to turn."""
    whole = projected.shape[-1]
    parts: list[Size] = [*widths] if widths else [whole // 3] * 3
    require(len(parts) == 3 and equal(sum(parts), whole), f"the weights do not split into {parts}")
    q, k, v = (split_heads(piece, heads) for piece in _pieces(projected, parts))
    old: list[Tensor | None] = [None, None]
    start: Size = 0
    if past is not None:
        require(past.rank == 5 and equal(past.shape[0], 2), "past must stack keys and values")
        old = [reshape(narrow(past, 0, half, 1), past.shape[1:]) for half in (0, 1)]
        start = past.shape[3] if filled is None else filled
    if rotary is not None:
        q, k = (_turned(x, start, rotary) for x in (q, k))
    (keys, k), (values, v) = _cached(old[0], k, filled, None), _cached(old[1], v, filled, None)
    y = join_heads(attend(q, k, v, steps(q, k), causal=start if causal else None))
    if parts[1] != parts[2]:
        return (y,)
    return y, concat([unsqueeze(keys, 0), unsqueeze(values, 0)], 0)


@op(domain=_DOMAIN)
def Attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask_index: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: HostSize | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: list[int] | None = None,
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Tensor, ...]:
    if past and past_present_share_buffer and past_sequence_length is None:
        raise ModelError("past_present_share_buffer needs past_sequence_length")
    projected = matmul(x, weights)
    return _self_attention(
        projected if bias is None else apply("add", projected, bias),
        qkv_hidden_sizes,
        num_heads,
        past,
        past_sequence_length if past_present_share_buffer else None,
        rotary=rotary_embedding_dim if do_rotary else None,
        causal=bool(unidirectional),
        steps=lambda q, k: _steps(q, k, scale, mask_index, attention_bias, mask_filter_value),
    )


@op(domain=_DOMAIN)
def QAttention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    input_scale: Tensor,
    weight_scale: Tensor,
    mask_index: Tensor | None = None,
    input_zero_point: Tensor | None = None,
    weight_zero_point: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Tensor, ...]:
    require(not (past and past_present_share_buffer), "no input says how full the shared cache is")
    scales, zeros = (input_scale, weight_scale), (input_zero_point, weight_zero_point)
    return _self_attention(
        MatMulIntegerToFloat(x, weight, *scales, *zeros, bias),
        None,
        num_heads,
        past,
        None,
        rotary=0 if do_rotary else None,
        causal=bool(unidirectional),
        steps=lambda q, k: _steps(q, k, scale, mask_index, None, mask_filter_value),
    )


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
    past_sequence_length: HostSize | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> tuple[Tensor, ...]:
    require((past_key is None) == (past_value is None), "past_key and past_value go together")
    parts = [part for x in (query, key, value) if x is not None for part in _unpacked(x)]
    require(len(parts) == 3, "expected a query, a key and a value, packed or not")
    heads = [part if part.rank == 4 else split_heads(part, num_heads) for part in parts]
    if bias is not None:
        biases = _pieces(bias, [num_heads * part.shape[3] for part in heads])
        # Keys and values that come by head are a cache, and have their bias already.
        given_by_head = key is not None and key.rank == 4
        for i in range(1 if given_by_head else 3):
            heads[i] = apply("add", heads[i], reshape(biases[i], (num_heads, 1, heads[i].shape[3])))
    q, queries = heads[0], heads[0].shape[2]
    keys, k = _cached(past_key, heads[1], past_sequence_length, 1)
    values, v = _cached(past_value, heads[2], past_sequence_length, 2)
    start = k.shape[2] - heads[1].shape[2]
    if cache_indirection is not None and past_key is not None and decide(equal(queries, 1)):
        k, v = (_by_beam(x, cache_indirection, start) for x in (k, v))
    steps = _steps(q, k, scale, key_padding_mask, attention_bias, mask_filter_value)
    causal = start if unidirectional else None
    if unidirectional and decide(less(queries, heads[1].shape[2])):
        # onnxruntime hides nothing from the last query, however many keys follow it.
        key_at, query_at = positions(queries, k.shape[2], start)
        reach = where(apply("less", query_at, start + queries - 1), query_at, k.shape[2])
        steps, causal = [*steps, masked(apply("less_equal", key_at, reach))], None
    results = (join_heads(attend(q, k, v, steps, causal=causal)), keys, values)
    return results if outputs < 4 else (*results, retype(scores(q, k, steps, causal), q.dtype))


@op(domain=_DOMAIN)
def DecoderMaskedMultiHeadAttention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    mask_index: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: HostSize | None = None,
    beam_width: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    output_qk: int = 0,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    outputs: int,
) -> tuple[Tensor, ...]:
    del beam_width, output_qk  # The shape of cache_indirection and the outputs say as much.
    if key is None:
        query, key, value = _pieces(query, [query.shape[-1] // 3] * 3)
    return MultiHeadAttention(
        query,
        key,
        value,
        bias,
        mask_index,
        attention_bias,
        past_key,
        past_value,
        past_sequence_length if past_present_share_buffer else None,
        cache_indirection,
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        outputs=outputs,
    )


def _by_beam(x: Tensor, sources: Tensor, filled: Size) -> Tensor:
    """Each of the first `filled` positions, from the beam that `sources` names for it."""
    require(sources.rank == 3, "cache_indirection must be [batch, beams, positions]")
    batch, beams, room = sources.shape
    fits = all_of(equal(batch * beams, x.shape[0]), less_equal(filled, room))
    require(fits, f"cache_indirection of {list(sources.shape)} does not suit {list(x.shape)}")
    return per_element(
        "attention/by_beam.wgsl",
        x.shape,
        x.dtype,
        x=once(x),
        sources=cast(sources, dtypes.INT32),
        filled=u32(filled),
        out_of_range=Fault("cache_indirection names a beam that does not exist"),
    )


def _unpacked(x: Tensor) -> list[Tensor]:
    """The tensors in [batch, positions, heads, count, depth], by head; any other as it is."""
    if x.rank != 5:
        return [x]
    count = specialize(x.shape[3], "it is the number of packed tensors")
    shape = (*x.shape[:3], x.shape[4])
    return [permute(reshape(narrow(x, 3, i, 1), shape), (0, 2, 1, 3)) for i in range(count)]
