"""com.microsoft's GroupQueryAttention: rotary positions, the cache and attention in one node."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, once, per_element
from onnxide.errors import UnsupportedError
from onnxide.ir.context import current
from onnxide.ir.elementwise import apply, full, retype, where
from onnxide.ir.guards import decide, require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Size, all_of, equal, less_equal, maximum
from onnxide.ir.views import broadcast_to, narrow, reshape
from onnxide.kernels.attention.fused import attend, biased, capped, masked, probabilities, scores
from onnxide.kernels.attention.heads import (
    extend_cache,
    join_heads,
    per_batch,
    rotate,
    scale_step,
    split_heads,
    window_steps,
)
from onnxide.kernels.movement.rearrange import conform, iota
from onnxide.kernels.reduce.rows import normalize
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
    sliding_window_cache: int = 0,
) -> tuple[Tensor, ...]:
    if k_scale or v_scale or {k_quant_type, v_quant_type} != {"NONE"} or sliding_window_cache:
        raise UnsupportedError("a quantised or window-sized cache is not implemented")
    total = total_sequence_length
    require(seqlens_k is not None and total is not None, "the sequence lengths are missing")
    assert seqlens_k is not None and total is not None
    q, k, v = _heads(query, key, value, num_heads, kv_num_heads)
    batch, _, length, depth = q.shape
    require(equal(seqlens_k.size, batch), f"seqlens_k must have {batch} values")
    require(less_equal(length, total), f"the total length, {total}, is below the new {length}")
    past = [
        x and conform(x, (batch, kv_num_heads, x.shape[2], depth)) for x in (past_key, past_value)
    ]
    cached = past[0].shape[2] if past[0] else 0

    # Each batch entry has its own length, except in a first prompt, which is padded on the right.
    ends = apply("add", per_batch(seqlens_k), 1)
    start: Size | Tensor = where(
        literal(equal(length, total), dtypes.BOOL), 0, apply("sub", ends, length)
    )
    assert isinstance(start, Tensor)
    appends = {1, 2} <= current().kept and decide(
        all_of(equal(batch, 1), equal(cached + length, total))
    )
    if appends:
        fault = Fault("a kept cache needs seqlens_k + 1 to equal the total length; drop keep")
        holds = broadcast_to(apply("equal", start, cached), v.shape)
        v = per_element(
            "attention/verified.wgsl", v.shape, v.dtype, x=once(v), holds=once(holds), fault=fault
        )
        start = cached

    if q_norm_weight is not None and k_norm_weight is not None:
        q = apply(
            "mul", normalize(q, [3], q_norm_epsilon or qk_norm_epsilon, centre=False), q_norm_weight
        )
        k = apply(
            "mul", normalize(k, [3], k_norm_epsilon or qk_norm_epsilon, centre=False), k_norm_weight
        )
    if do_rotary:
        require(cos_cache is not None and sin_cache is not None, "do_rotary needs both tables")
        assert cos_cache is not None and sin_cache is not None
        first = reshape(start, (batch, 1)) if isinstance(start, Tensor) else start
        at = position_ids or apply("add", iota(length, dtypes.INT32), first)
        q, k = (
            rotate(x, cos_cache, sin_cache, at, interleaved=bool(rotary_interleaved))
            for x in (q, k)
        )
    if isinstance(start, Tensor):
        k, v = (
            _insert(old, new, start, maximum(cached, total))
            for old, new in zip(past, (k, v), strict=True)
        )
    else:
        k, v = extend_cache(past[0], k, 1), extend_cache(past[1], v, 2)

    keys, values = (
        narrow(x, 2, 0, total if isinstance(start, Tensor) else x.shape[2]) for x in (k, v)
    )
    count = keys.shape[2]
    steps = [scale_step(scale, depth), *(capped(softcap) if softcap > 0 else [])]
    if attention_bias is not None:
        require(less_equal(count, attention_bias.shape[-1]), "attention_bias has too few columns")
        steps.append(biased(narrow(attention_bias, -1, 0, count)))
    if not causal:
        steps.append(masked(apply("less", iota(count, dtypes.INT32), ends)))
    left = local_window_size - 1 if local_window_size > 0 else -1
    steps += window_steps(length, count, start, left, 0 if causal and not appends else -1)
    limit = count - length if causal else None
    sink = head_sink or (full((num_heads,), 0.0, dtypes.FLOAT32) if smooth_softmax == 1 else None)
    results = (
        join_heads(attend(q, keys, values, steps, causal=limit, sink=sink, zero_hidden=True)),
        k,
        v,
    )
    if not qk_output:
        return results
    shown = scores(q, keys, steps, limit)
    if qk_output == 2:
        return (*results, retype(probabilities(shown, sink=sink, zero_hidden=True), q.dtype))
    return (*results, retype(where(apply("is_inf", shown), 0.0, shown), q.dtype))


def _heads(
    query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, key_heads: int
) -> tuple[Tensor, Tensor, Tensor]:
    if key is not None and value is not None:
        return split_heads(query, heads), split_heads(key, key_heads), split_heads(value, key_heads)
    packed = split_heads(query, heads + 2 * key_heads)
    k, v = (narrow(packed, 1, heads + i * key_heads, key_heads) for i in (0, 1))
    return narrow(packed, 1, 0, heads), k, v


def _insert(past: Tensor | None, new: Tensor, start: Tensor, length: Size) -> Tensor:
    """A cache of `length` with `new` at each batch entry's own `start`."""
    shape = (*new.shape[:2], length, new.shape[3])
    return per_element(
        "attention/cache_insert.wgsl",
        shape,
        new.dtype,
        past=past and once(past),
        new=once(new),
        start=reshape(start, new.shape[:1]),
        misfit=Fault("seqlens_k does not fit the cache and the total length"),
    )
