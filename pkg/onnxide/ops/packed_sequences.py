"""The layers that onnxruntime-genai writes for continuous batching, on tokens packed end to end."""

from __future__ import annotations

from functools import reduce

from onnxide import dtypes
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.elementwise import apply, where
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.views import broadcast_to, narrow, permute, reshape, unsqueeze
from onnxide.kernels.attention.fused import attend, capped, masked
from onnxide.kernels.attention.heads import per_batch, scale_step
from onnxide.kernels.attention.pages import write_pages
from onnxide.kernels.checks import require_choice, shaped
from onnxide.kernels.movement.ragged import Ragged
from onnxide.kernels.movement.rearrange import gather, iota
from onnxide.ops.registry import op


@op(domain="com.microsoft")
def VarlenCausalConvWithState(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    initial_state: Tensor | None = None,
    capture_count: Tensor | None = None,
    kernel_delta: Tensor | None = None,
    previous_mask: Tensor | None = None,
    *,
    activation: str = "none",
    delta_offset: int = 0,
    dilation: int = 1,
    group_size: int = 1,
    state_update_capacity: int = 0,
) -> tuple[Tensor, ...]:
    del delta_offset, group_size
    if kernel_delta or previous_mask:
        raise UnsupportedError("weights that vary by token are for onnxruntime's CUDA provider")
    if initial_state is None:
        raise ModelError("the input initial_state is missing")
    require_choice("activation", activation, ("none", "silu", "swish"))
    require(x.rank == 2 and weight.rank == 3, "the input must have rank 2, and the weight 3")
    taps, channels = specialize(weight.shape[2], "the taps are unrolled"), x.shape[1]
    require(0 < taps <= 256 and dilation > 0, "expected 1 to 256 taps, and a positive dilation")
    ragged = Ragged.of(offsets, x.shape[0])
    state = (ragged.starts.size, channels, (taps - 1) * dilation)
    past = permute(shaped("initial_state", initial_state, state), (0, 2, 1))
    weight = permute(shaped("weight", weight, (channels, 1, taps)), (2, 1, 0))
    terms = [
        apply("mul", ragged.before(past, x, back * dilation), narrow(weight, 0, taps - 1 - back, 1))
        for back in range(taps)
    ]
    y = reshape(reduce(lambda a, b: apply("add", a, b), terms), x.shape)
    y = y if bias is None else apply("add", y, shaped("bias", bias, (channels,)))
    y = y if activation == "none" else apply("swish", y, 1.0)
    results = y, permute(ragged.latest(past, x, ragged.lengths), (0, 2, 1))
    if not state_update_capacity:
        return results
    ends, wanted = ragged.captured(capture_count, state_update_capacity)
    rows = gather(x, apply("add", apply("sub", ends, 1), unsqueeze(ragged.starts, 1)), 0)
    return *results, where(unsqueeze(wanted, 2), rows, 0.0)


@op(domain="com.microsoft")
def PagedAttention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    key_cache: Tensor | None = None,
    value_cache: Tensor | None = None,
    offsets: Tensor | None = None,
    past_seqlens: Tensor | None = None,
    block_table: Tensor | None = None,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    slot_mapping: Tensor | None = None,
    head_sink: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    attention_metadata: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    is_causal: int = 1,
    k_cache_dtype: str = "",
    k_quant_type: str = "NONE",
    kv_cache_layout: str = "SEPARATE",
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    rotary_interleaved: int = 0,
    rotary_offset: int = 0,
    scale: float = 0.0,
    softcap: float = 0.0,
    v_cache_dtype: str = "",
    v_head_size: int = 0,
    v_quant_type: str = "NONE",
) -> tuple[Tensor, ...]:
    """The caches come out as copies, since a tensor never changes."""
    del attention_metadata, k_cache_dtype, v_cache_dtype, v_head_size
    if kv_cache_layout != "SEPARATE" or (key_cache and key_cache.dtype is dtypes.UINT8):
        raise UnsupportedError("a latent or 4-bit paged cache is not implemented")
    q, ragged, past, _, table, caches, codings = write_pages(
        (query, key, value),
        (num_heads, kv_num_heads),
        [(key_cache, k_quant_type, k_scale), (value_cache, v_quant_type, v_scale)],
        (offsets, past_seqlens, block_table, slot_mapping),
        tables=(cos_cache, sin_cache) if do_rotary else None,
        norms=(q_norm_weight, k_norm_weight, qk_norm_epsilon),
        interleaved=bool(rotary_interleaved),
        offset=rotary_offset,
    )
    (tokens, depth), (batch, pages) = q.shape[2:], table.shape
    keys, starts = iota(pages * caches[0].shape[1], dtypes.INT32), per_batch(past)
    ends, seen = apply("add", starts, per_batch(ragged.lengths)), []
    for cache, coding in zip(caches, codings, strict=True):
        own = gather(cache, apply("max", table, 0), 0)
        own = permute(reshape(own, (batch, keys.size, kv_num_heads, depth)), (0, 2, 1, 3))
        filled = apply("less", unsqueeze(keys, 1), ends)
        seen.append(where(filled, coding.decode(own, q.dtype), 0.0))

    # Each sequence takes all the queries, and each query is then read from its own.
    late = apply("sub", unsqueeze(iota(tokens, dtypes.INT32), 1), per_batch(ragged.starts))
    reach = apply("add", apply("add", late, starts), 1)
    scoring = [scale_step(scale, depth), *(capped(softcap) if softcap > 0 else [])]
    scoring.append(masked(apply("less", keys, reach if is_causal else ends)))
    if local_window_size > 0:
        scoring.append(masked(apply("greater_equal", keys, apply("sub", reach, local_window_size))))
    q = broadcast_to(q, (batch, num_heads, tokens, depth))
    y = attend(q, seen[0], seen[1], scoring, sink=head_sink, zero_hidden=True)
    y = reshape(permute(y, (0, 2, 1, 3)), (batch * tokens, num_heads * depth))
    own = apply("add", apply("mul", ragged.sequence, tokens), iota(tokens, dtypes.INT32))
    return gather(y, own, 0), *caches
