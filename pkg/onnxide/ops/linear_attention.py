"""The recurrent layers of hybrid decoders, and the gates around them."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.elementwise import apply, cast, retype
from onnxide.ir.guards import decide, require, specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Real, Size, all_of, any_of, divides, equal, less, product, real
from onnxide.ir.views import broadcast_to, move_axis, narrow, permute, reshape
from onnxide.kernels.checks import require_choice, require_float32, shaped
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.recurrent.linear_attention import linear_attention
from onnxide.kernels.reduce.rows import normalize
from onnxide.ops.registry import op

_DOMAIN = "com.microsoft"


def _gates(
    rule: str, decay: Tensor | None, beta: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    """Those that the rule uses."""
    require_choice("update_rule", rule, ("linear", "gated", "delta", "gated_delta"))
    require(decay is not None or "gated" not in rule, f"the rule {rule} needs a decay")
    require(beta is not None or "delta" not in rule, f"the rule {rule} needs a beta")
    return decay if "gated" in rule else None, beta if "delta" in rule else None


def _scale(scale: float, depth: Size) -> Real:
    return scale or real("quotient", 1, real("sqrt", depth))


def _by_head(name: str, x: Tensor, tokens: tuple[Size, ...], heads: Size) -> Tensor:
    """[batch, positions, heads * depth] as [tokens, heads, depth]."""
    require(x.rank == 3, f"{name} must be [batch, positions, hidden], not {list(x.shape)}")
    width = x.shape[2]
    fits = all_of(less(0, width), divides(heads, width))
    require(fits, f"the {width} values of {name} cannot form {heads} heads")
    return reshape(shaped(name, x, (*tokens, width)), (product(tokens), heads, width // heads))


def _attend(
    inputs: tuple[Tensor, Tensor, Tensor],
    past: Tensor | None,
    gates: tuple[Tensor | None, Tensor | None],
    query_heads: int,
    value_heads: int,
    scale: float,
    snapshots: Size | None,
) -> list[Tensor]:
    """The keys have as many heads as their width gives."""
    (query, key, value), (decay, beta) = inputs, gates
    require_float32(*inputs, past, *gates)
    require(min(query_heads, value_heads) > 0, "the numbers of heads must be positive")
    tokens = query.shape[:2]
    q = _by_head("query", query, tokens, query_heads)
    depth = specialize(q.shape[2], "the state is held in registers")
    key_heads = specialize(key.shape[-1], "it gives the number of heads") // depth
    shared = max(query_heads, value_heads) % min(query_heads, value_heads) == 0
    require(
        shared and key_heads > 0 and value_heads % key_heads == 0,
        f"{query_heads} query and {key_heads} key heads do not suit {value_heads} value heads",
    )
    k = reshape(shaped("key", key, (*tokens, key_heads * depth)), (q.shape[0], key_heads, depth))
    v = _by_head("value", value, tokens, value_heads)
    if decay is not None:
        decay = _by_head("decay", decay, tokens, value_heads)
        width = specialize(decay.shape[2], "it tells a decay for each head from one for each row")
        require(width in (1, depth), f"each head takes 1 decay or {depth}, not {width}")
        decay = reshape(decay, (*decay.shape[:2], width))
    if beta is not None:
        rates = beta.shape[-1]
        require(
            any_of(equal(rates, 1), equal(rates, value_heads)), "beta must be one a head, or one"
        )
        beta = broadcast_to(shaped("beta", beta, (*tokens, rates)), (*tokens, value_heads))
        beta = reshape(beta, v.shape[:2])
    past = past and shaped("past_state", past, (tokens[0], value_heads, depth, v.shape[2]))
    y, *states = linear_attention(
        q,
        k,
        v,
        past,
        decay,
        beta,
        scale=_scale(scale, depth),
        batch=tokens[0],
        state_type=(past or query).dtype,
        snapshots=snapshots,
    )
    return [reshape(y, (*tokens, y.shape[1] * y.shape[2])), *states]


@op(since=27)
def LinearAttention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_state: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    chunk_size: int = 64,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    outputs: int,
) -> tuple[Tensor, ...]:
    del chunk_size
    gates = _gates(update_rule, decay, beta)
    require(gates == (decay, beta), f"the rule {update_rule} has no use for a decay or beta given")
    require(query.rank == key.rank == 3, "query and key must be [batch, positions, hidden]")
    alike = equal(key.shape[2] * q_num_heads, query.shape[2] * kv_num_heads)
    require(alike, "the heads of query and key differ in depth")
    snapshots = query.shape[1] if outputs > 2 else None
    heads = q_num_heads, v_num_heads or kv_num_heads
    y, present, *history = _attend((query, key, value), past_state, gates, *heads, scale, snapshots)
    return y, present, *(move_axis(x, 0, 1) for x in history)


@op(domain=_DOMAIN, name="LinearAttention")
def MicrosoftLinearAttention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_state: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    chunk_size: int = 64,
    scale: float = 0.0,
    state_window: int = 0,
    update_rule: str = "gated_delta",
) -> tuple[Tensor, Tensor]:
    del chunk_size
    past, gates = latest_state(past_state, state_window), _gates(update_rule, decay, beta)
    heads = q_num_heads, kv_num_heads
    y, *states = _attend((query, key, value), past, gates, *heads, scale, state_window or None)
    return y, states[-1]


def latest_state(past: Tensor | None, window: int) -> Tensor | None:
    """With a window, a state holds those after the last few tokens, along its first axis."""
    require(0 <= window <= 8, f"state_window must be from 0 to 8, not {window}")
    if past is None or not window:
        return past
    require(past.rank > 0 and equal(past.shape[0], window), f"past_state must hold {window} states")
    return reshape(narrow(past, 0, window - 1, 1), past.shape[1:])


@op(domain=_DOMAIN)
def GatedDeltaNet(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    initial_state: Tensor | None = None,
    a_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    capture_count: Tensor | None = None,
    state_update_active: Tensor | None = None,
    *,
    beta_activation: str = "none",
    chunk_size: int = 64,
    gate_activation: str = "none",
    gate_lower_bound: float = -5.0,
    qk_l2_norm: int = 0,
    scale: float = 0.0,
    state_update_capacity: int = 0,
    update_rule: str = "gated_delta",
) -> tuple[Tensor, Tensor]:
    del chunk_size, state_update_active
    if state_update_capacity or capture_count:
        raise UnsupportedError("the record of updates for speculative decoding is not kept")
    require_choice("beta_activation", beta_activation, ("none", "sigmoid"))
    decay, beta = _gates(update_rule, decay, beta)
    require_float32(query, key, value, decay, beta, initial_state)
    if key is None or value is None:
        query, key, value = _unpacked(query, initial_state)
    require(query.rank == value.rank in (3, 4), "query and value must both have rank 3 or 4")
    lead, (key_heads, depth), (heads, width) = query.shape[:-2], query.shape[-2:], value.shape[-2:]
    fits = all_of(less(0, key_heads * depth * heads * width), divides(key_heads, heads))
    require(fits, f"{key_heads} heads of keys do not suit {heads} of values")
    tokens = product(lead)
    q, k = (
        reshape(shaped("key", x, query.shape), (tokens, key_heads, depth)) for x in (query, key)
    )
    v = reshape(shaped("value", value, (*lead, heads, width)), (tokens, heads, width))
    if qk_l2_norm:
        # Over the root mean square, each is the root of the depth too long.
        length = specialize(depth, "the state is held in registers")
        q, k = (
            apply("mul", normalize(x, [2], 1e-12 / length, centre=False), length**-0.5)
            for x in (q, k)
        )
    if decay is not None:
        rows = depth if decay.rank == query.rank else 1
        decay = reshape(retype(decay, dtypes.FLOAT32), (tokens, heads, rows))
        decay = _log_decay(decay, gate_activation, a_log, dt_bias, gate_lower_bound)
    if beta is not None:
        beta = reshape(beta, (tokens, heads))
        beta = apply("sigmoid", beta) if beta_activation == "sigmoid" else beta
    if cu_seqlens is not None:
        require(cu_seqlens.rank == 1 and less(1, cu_seqlens.size), "cu_seqlens has no sequence")
        batch = cu_seqlens.size - 1
    elif initial_state is None and len(lead) == 1:
        raise ModelError("either cu_seqlens or initial_state must give the size of the batch")
    else:
        batch = lead[0] if initial_state is None or len(lead) == 2 else initial_state.shape[0]
        require(divides(batch, tokens), f"{tokens} tokens cannot form {batch} equal sequences")
    past = initial_state and shaped("initial_state", initial_state, (batch, heads, width, depth))
    y, present = linear_attention(
        q,
        k,
        v,
        past and permute(past, (0, 1, 3, 2)),
        decay,
        beta,
        scale=_scale(scale, depth),
        batch=batch,
        state_type=dtypes.FLOAT32,
        offsets=cu_seqlens and cast(cu_seqlens, dtypes.INT32),
    )
    return reshape(y, value.shape), permute(present, (0, 1, 3, 2))


def _unpacked(x: Tensor, state: Tensor | None) -> list[Tensor]:
    if state is None or state.rank != 4:
        raise ModelError("packed queries, keys and values need an initial_state of rank 4")
    _, heads, width, depth = state.shape
    key_heads = (x.shape[-1] - heads * width) // (2 * depth)
    keys = key_heads * depth
    fits = all_of(less(0, keys), equal(2 * keys + heads * width, x.shape[-1]))
    require(fits, f"{x.shape[-1]} packed values do not suit a state of {list(state.shape)}")
    parts = [(0, key_heads, depth), (keys, key_heads, depth), (2 * keys, heads, width)]
    return [reshape(narrow(x, -1, at, n * d), (*x.shape[:-1], n, d)) for at, n, d in parts]


def _log_decay(
    x: Tensor, activation: str, a_log: Tensor | None, bias: Tensor | None, lowest: float
) -> Tensor:
    require_choice("gate_activation", activation, ("none", "softplus", "qwen", "sigmoid", "kda"))
    if activation == "none":
        return x
    if a_log is None or bias is None:
        raise ModelError(f"the gate activation {activation} needs a_log and dt_bias")
    heads = x.shape[1]
    x = apply(
        "add", x, reshape(bias, (heads, 1 if decide(equal(bias.size, heads)) else x.shape[2]))
    )
    steepness = apply("exp", reshape(a_log, (heads, 1)))
    if activation in ("softplus", "qwen"):
        return apply("mul", apply("softplus", x), apply("neg", steepness))
    return apply("mul", apply("sigmoid", apply("mul", x, steepness)), lowest)


@op(domain=_DOMAIN)
def LinearAttentionGate(
    a: Tensor, dt_bias: Tensor, decay_scale: Tensor, b: Tensor | None = None
) -> tuple[Tensor, ...]:
    require(a.rank > 0, "a must have an axis of heads")
    x = apply("add", retype(a, dtypes.FLOAT32), shaped("dt_bias", dt_bias, a.shape[-1:]))
    decay = apply("mul", apply("softplus", x), shaped("decay_scale", decay_scale, a.shape[-1:]))
    rates = [] if b is None else [apply("sigmoid", shaped("b", b, a.shape))]
    return retype(decay, a.dtype), *rates


@op(domain=_DOMAIN)
def GatedRMSNorm(
    x: Tensor, scale: Tensor, gate: Tensor, *, activation: str = "silu", epsilon: float = 1e-5
) -> Tensor:
    require_choice("activation", activation, ("silu", "swish", "sigmoid"))
    require(x.rank > 0 and scale.rank == 1, "X must have an axis, and scale exactly one")
    width = scale.size
    require(all_of(less(0, width), divides(width, x.shape[-1])), f"{x} has no rows of {width}")
    rows = (product(x.shape[:-1]) * (x.shape[-1] // width), width)
    y = apply("mul", normalize(reshape(x, rows), [1], epsilon, centre=False), scale)
    gate = reshape(shaped("gate", gate, x.shape), rows)
    opened = apply("sigmoid", gate) if activation == "sigmoid" else apply("swish", gate, 1.0)
    return reshape(apply("mul", y, opened), x.shape)


@op(domain=_DOMAIN)
def GatedAdd(x: Tensor, y: Tensor, gate: Tensor, gate_weight: Tensor | None = None) -> Tensor:
    if gate_weight is not None:
        gate = apply("sigmoid", matmul(gate, gate_weight))
    gate = shaped("gate", gate, (*x.shape[:-1], 1))
    return apply("add", x, apply("mul", shaped("Y", y, x.shape), gate))
