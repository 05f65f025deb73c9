"""ONNX's attention and rotary embedding."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.ir.elementwise import apply, full, retype
from onnxide.ir.guards import decide, require
from onnxide.ir.nodes import Tensor
from onnxide.ir.primitives import Step
from onnxide.ir.symbolic import Size, all_of, equal, less, select
from onnxide.ir.views import broadcast_to, reshape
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
from onnxide.kernels.movement.rearrange import concat, iota
from onnxide.ops.registry import op


@op(since=23)
def Attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    nonpad_kv_seqlen: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
    left_window_size: int = -1,
    right_window_size: int = -1,
    outputs: int,
) -> tuple[Tensor, ...]:
    del softmax_precision  # The softmax is always taken in float32.
    require(q.rank == k.rank == v.rank and q.rank in (3, 4), "Q, K and V must all have rank 3 or 4")
    require((past_key is None) == (past_value is None), "past_key and past_value go together")
    require(min(left_window_size, right_window_size) >= -1, "a window size must be -1 or more")
    flat = q.rank == 3
    if flat:
        q, k, v = (
            split_heads(q, q_num_heads),
            split_heads(k, kv_num_heads),
            split_heads(v, kv_num_heads),
        )
    fresh = k.shape[2]
    k, v = extend_cache(past_key, k, 1), extend_cache(past_value, v, 2)
    queries, keys = q.shape[2], k.shape[2]
    stages = [[scale_step(scale, q.shape[3])], capped(softcap) if softcap > 0 else [], []]
    hiding = stages[2]
    if attn_mask is not None:
        hiding.append(_mask_step(attn_mask, keys))
    offset: Size | Tensor = 0 if past_key is None else past_key.shape[2]
    if nonpad_kv_seqlen is not None:
        lengths = per_batch(nonpad_kv_seqlen)
        hiding.append(masked(apply("less", iota(keys, dtypes.INT32), lengths)))
        offset = offset if past_key else apply("sub", lengths, queries)
    causal = offset if is_causal and not isinstance(offset, Tensor) else None
    if is_causal and past_key and fresh != queries:
        # In onnxruntime, a single query after a past sees all the new keys.
        past = past_key.shape[2]
        causal = select(all_of(equal(queries, 1), less(0, past)), keys, past)
    right = right_window_size if not is_causal else 0 if causal is None else -1
    hiding += window_steps(queries, keys, offset, left_window_size, right)
    y = attend(
        q, k, v, [step for stage in stages for step in stage], causal=causal, zero_hidden=True
    )
    results = (join_heads(y) if flat else y, k, v)
    if outputs < 4:
        return results
    mode = qk_matmul_output_mode
    shown = scores(
        q, k, [s for stage in stages[: mode + 1] for s in stage], causal if mode > 1 else None
    )
    return (
        *results,
        retype(probabilities(shown, zero_hidden=True) if mode == 3 else shown, q.dtype),
    )


def _mask_step(mask: Tensor, keys: Size) -> Step:
    """A mask that is shorter than the keys hides the rest."""
    is_bool = mask.dtype is dtypes.BOOL
    mask = mask if is_bool else retype(mask, dtypes.FLOAT32)
    if mask.rank and decide(less(mask.shape[-1], keys)):
        rest = (*mask.shape[:-1], keys - mask.shape[-1])
        mask = concat([mask, full(rest, 0 if is_bool else float("-inf"), mask.dtype)], -1)
    return masked(mask) if is_bool else biased(mask)


@op(since=23)
def RotaryEmbedding(
    x: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = x if x.rank == 4 else split_heads(x, num_heads)
    batch, _, length, depth = heads.shape
    half = (rotary_embedding_dim or depth) // 2
    require(cos_cache.rank and equal(cos_cache.shape[-1], half), f"the tables must be {half} wide")
    if position_ids is None:
        position_ids = reshape(iota(batch * length, dtypes.INT32), (batch, length))
        cos_cache, sin_cache = (
            reshape(broadcast_to(table, (batch, length, half)), (batch * length, half))
            for table in (cos_cache, sin_cache)
        )
    y = rotate(heads, cos_cache, sin_cache, position_ids, interleaved=bool(interleaved))
    return y if x.rank == 4 else join_heads(y)
