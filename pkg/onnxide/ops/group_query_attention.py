"""com.microsoft's GroupQueryAttention: rotary positions, the cache and attention in one node."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, once, per_element
from onnxide.dtypes import DType
from onnxide.errors import ModelError
from onnxide.ir.context import current
from onnxide.ir.elementwise import apply, full, retype, where
from onnxide.ir.guards import decide, require
from onnxide.ir.nodes import Input, Tensor, reachable, unwrap
from onnxide.ir.outcomes import Outcome, Read
from onnxide.ir.symbolic import Size, all_of, any_of, equal, less_equal
from onnxide.ir.views import broadcast_to, narrow, reshape
from onnxide.kernels.attention.caches import Coding, shifted
from onnxide.kernels.attention.fused import (
    attend,
    biased,
    capped,
    probabilities,
    scores,
)
from onnxide.kernels.attention.heads import (
    join_heads,
    normed,
    rotate,
    scale_step,
    split_heads,
    split_projections,
)
from onnxide.kernels.attention.spans import extend, hiding_steps, rotary_positions, slide, span_of
from onnxide.kernels.checks import require_choice
from onnxide.kernels.movement.rearrange import conform
from onnxide.ops.registry import HostSize, op


@op(domain="com.microsoft")
def GroupQueryAttention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    seqlens_k: Tensor | None = None,
    total_sequence_length: HostSize | None = None,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    query_seqlens: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 8,
    sliding_window_cache: int = 0,
) -> Outcome:
    total, window = total_sequence_length, max(local_window_size, 0)
    if seqlens_k is None or total is None:
        raise ModelError("the sequence lengths are missing")
    require((past_key is None) == (past_value is None), "past_key and past_value go together")
    require((q_norm_weight is None) == (k_norm_weight is None), "the two head norms go together")
    q, new = _heads(query, key, value, num_heads, kv_num_heads)
    batch, _, length, depth = q.shape
    require(equal(seqlens_k.size, batch), f"seqlens_k must have {batch} values")
    if not (query_seqlens and sliding_window_cache):
        require(less_equal(length, total), f"the total length, {total}, is below the new {length}")
    codings = [
        _coding(kind, steps, kv_cache_bit_width, old, q.dtype, (kv_num_heads, 1, depth))
        for kind, steps, old in (
            (k_quant_type, k_scale, past_key),
            (v_quant_type, v_scale, past_value),
        )
    ]
    past = [
        conform(x, (batch, kv_num_heads, x.shape[2], depth // (1 + coding.nibbles)))
        for x, coding in zip((past_key, past_value), codings, strict=True)
        if x is not None
    ]
    cached = past[0].shape[2] if past else 0
    require(bool(past or new), "there are no keys, either new or past")
    plain = bool(new) and not query_seqlens and not sliding_window_cache
    grows = plain and {1, 2} <= current().kept
    grows = grows and decide(all_of(equal(batch, 1), equal(cached + length, total)))
    first = 0 if query_seqlens else equal(length, total)
    # After a padded prompt, a cache is longer than its content. Its mask shows that.
    grows = grows and decide(any_of(first, _is_dense(seqlens_k)))
    if window and not grows:
        first = int(decide(first))  # With a start that the host knows, tiles can be skipped.

    def run(lasts: Tensor) -> tuple[Tensor, ...]:
        span, queries, fresh = span_of(lasts, length, first, query_seqlens), q, list(new)
        if grows and isinstance(span.start, Tensor):
            fresh[1] = _verified(fresh[1], apply("equal", span.start, cached))
            span = span._replace(start=cached)
        if q_norm_weight is not None and k_norm_weight is not None:
            queries = normed(queries, q_norm_weight, q_norm_epsilon or qk_norm_epsilon)
            fresh[:1] = [
                normed(k, k_norm_weight, k_norm_epsilon or qk_norm_epsilon) for k in fresh[:1]
            ]
        if do_rotary:
            if cos_cache is None or sin_cache is None:
                raise ModelError("do_rotary needs both tables")
            at = rotary_positions(position_ids, span, batch, length, first)
            queries, *fresh[:1] = (
                rotate(x, cos_cache, sin_cache, at, interleaved=bool(rotary_interleaved))
                for x in (queries, *fresh[:1])
            )
        fresh = [coding.encode(x) for coding, x in zip(codings, fresh)]

        if sliding_window_cache:
            present, seen, dropped = slide(past, fresh, span, window)
            span = span.moved(dropped)
        else:
            present, seen = extend(past, fresh, span, total, grows)
        keys, values = (coding.decode(x, q.dtype) for coding, x in zip(codings, seen, strict=True))
        count = keys.shape[2]
        steps = [scale_step(scale, depth), *(capped(softcap) if softcap > 0 else [])]
        if attention_bias is not None:
            require(attention_bias.rank == 4, "attention_bias must have rank 4")
            if sliding_window_cache:
                whole = broadcast_to(attention_bias, (batch, *attention_bias.shape[1:]))
                steps.append(biased(shifted(whole, 3, dropped, count)))
            else:
                enough = less_equal(count, attention_bias.shape[3])
                require(enough, "attention_bias has too few columns")
                steps.append(biased(narrow(attention_bias, 3, 0, count)))
        hiding, limit, reach = hiding_steps(span, length, count, bool(causal), window)
        steps += hiding
        sink = head_sink or (full((num_heads,), 0, dtypes.FLOAT32) if smooth_softmax == 1 else None)
        y = attend(
            queries, keys, values, steps, causal=limit, window=reach, sink=sink, zero_hidden=True
        )
        if not qk_output:
            return join_heads(y), *present
        shown = scores(queries, keys, steps, limit, reach)
        if qk_output == 2:
            shown = probabilities(shown, sink=sink, zero_hidden=True)
        return join_heads(y), *present, retype(where(apply("is_inf", shown), 0.0, shown), q.dtype)

    # The host has a feed at hand, and can then tell whether the cache is as long as its content.
    is_fed = grows and isinstance(unwrap(seqlens_k), Input)
    return Read([seqlens_k], run) if is_fed else run(seqlens_k)


def _heads(
    query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, key_heads: int
) -> tuple[Tensor, list[Tensor]]:
    """The queries, and the new keys and values; none if the node borrows another's cache."""
    if key and value:
        require(key.rank == query.rank == 3, "query and key must be [batch, positions, hidden]")
        if not decide(equal(key.shape[1], query.shape[1])):
            none = equal(key.size + value.size, 0)
            require(none, "there must be as many keys as queries, or none")
            return split_heads(query, heads), []
    q, *new = split_projections(query, key, value, heads, key_heads)
    return q, new


def _coding(
    kind: str,
    scale: Tensor | None,
    bits: int,
    past: Tensor | None,
    dtype: DType,
    channels: tuple[Size, ...],
) -> Coding:
    require_choice("a cache's quant_type", kind, ("NONE", "PER_TENSOR", "PER_CHANNEL"))
    if kind == "NONE":
        require(past is None or past.dtype is dtype, f"a cache with no quant_type must be {dtype}")
        return Coding(dtype)
    if scale is None:
        raise ModelError("a quantised cache needs k_scale and v_scale")
    require(bits in (4, 8), f"kv_cache_bit_width must be 4 or 8, not {bits}")
    allowed = [dtypes.UINT8] if bits == 4 else [dtypes.INT8, dtypes.FLOAT8_E4M3FN]
    held = allowed[0] if past is None else past.dtype
    require(held in allowed, f"a cache of {bits}-bit codes cannot be {held}")
    return Coding(held, reshape(scale, () if kind == "PER_TENSOR" else channels), bits == 4)


def _is_dense(lasts: Tensor) -> Size:
    """Whether no mask that the lengths come from has padding. A feed of lengths is read instead."""
    sources = [] if isinstance(unwrap(lasts), Input) else reachable([lasts], lambda _: False)
    return all_of(*(1 - x.has_gaps() for x in sources if isinstance(x, Input)))


def _verified(x: Tensor, holds: Tensor) -> Tensor:
    fault = Fault("a kept cache needs seqlens_k + 1 to equal the total length; drop keep")
    each = once(broadcast_to(holds, x.shape))
    return per_element(
        "attention/verified.wgsl", x.shape, x.dtype, x=once(x), holds=each, fault=fault
    )
