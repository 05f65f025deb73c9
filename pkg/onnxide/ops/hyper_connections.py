"""Decoders with several residual streams, and the Engram memory that feeds them."""

from __future__ import annotations

from functools import reduce

from onnxide import dtypes
from onnxide.errors import ModelError
from onnxide.ir.elementwise import apply, cast, full, retype, where
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import divides, less_equal, real
from onnxide.ir.views import broadcast_to, narrow, reshape, unsqueeze
from onnxide.kernels.checks import shaped
from onnxide.kernels.movement.ragged import Ragged
from onnxide.kernels.movement.rearrange import as_scalar, concat, gather, iota
from onnxide.kernels.reduce import rows
from onnxide.ops.registry import op

_DOMAIN = "com.microsoft"


def _grouped(x: Tensor, branches: int) -> Tensor:
    """The streams as [..., branches, width]."""
    require(branches >= 0 and x.rank >= (1 if branches else 2), f"{x} does not hold streams")
    if not branches:
        return x
    require(divides(branches, x.shape[-1]), f"{x.shape[-1]} values cannot form {branches} streams")
    return reshape(x, (*x.shape[:-1], branches, x.shape[-1] // branches))


def _gates(mix: Tensor, streams: Tensor) -> Tensor:
    """One for each stream or for each of its values, shaped to broadcast against `streams`."""
    if mix.rank == streams.rank - 1:
        mix = _grouped(mix, specialize(streams.shape[-2], "the streams are unrolled"))
    return broadcast_to(retype(mix, dtypes.FLOAT32), streams.shape)


def _sum_of_streams(x: Tensor, axis: int) -> Tensor:
    """There are a few, so the sum is written out and fuses."""
    count = specialize(x.shape[axis], "the streams are unrolled")
    require(count > 0, "there are no streams")
    if count > 8:
        return rows.reduce(x, [x.rank + axis], "add", keepdims=False)
    total = reduce(lambda a, b: apply("add", a, b), (narrow(x, axis, i, 1) for i in range(count)))
    return reshape(total, (*x.shape[:axis], *x.shape[axis + 1 :]))


def _normed(x: Tensor, epsilon: float, gain: Tensor | None) -> Tensor:
    y = rows.normalize(x, [x.rank - 1], epsilon, centre=False)
    return y if gain is None else apply("mul", y, gain)


@op(domain=_DOMAIN)
def BranchwiseRMSNorm(
    x: Tensor, scale: Tensor | None = None, *, epsilon: float = 1e-5, num_branches: int = 0
) -> Tensor:
    streams = _grouped(x, num_branches)
    width = streams.shape[-1]
    gain = scale and reshape(scale, (scale.size // width, width))
    return reshape(_normed(streams, epsilon, gain and broadcast_to(gain, streams.shape)), x.shape)


@op(domain=_DOMAIN)
def HyperConnectionPreMix(
    streams: Tensor, pre_mix: Tensor, *, num_branches: int = 0, reduction_scale: float = 1.0
) -> Tensor:
    x = _grouped(streams, num_branches)
    return apply("mul", _sum_of_streams(apply("mul", x, _gates(pre_mix, x)), -2), reduction_scale)


@op(domain=_DOMAIN)
def HyperConnectionPostMix(
    streams: Tensor,
    block_output: Tensor,
    post_mix: Tensor,
    stream_mix: Tensor | None = None,
    *,
    num_branches: int = 0,
) -> Tensor:
    x = _grouped(streams, num_branches)
    block = shaped("block_output", block_output, (*x.shape[:-2], x.shape[-1]))
    injected = apply("mul", unsqueeze(block, -2), _gates(post_mix, x))
    if stream_mix is not None:
        matrix = shaped("stream_mix", stream_mix, (*x.shape[:-1], x.shape[-2]))
        x = _sum_of_streams(apply("mul", unsqueeze(x, -2), unsqueeze(matrix, -1)), -3)
    return reshape(apply("add", x, injected), streams.shape)


@op(domain=_DOMAIN)
def EngramGate(
    key: Tensor,
    query: Tensor,
    value: Tensor,
    key_norm_scale: Tensor,
    query_norm_scale: Tensor,
    conv_norm_scale: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
) -> tuple[Tensor, ...]:
    require(key.rank == 4, "the key must be [batch, positions, streams, hidden]")
    query, width = shaped("query", query, key.shape), key.shape[3]
    both = _normed(key, epsilon, key_norm_scale), _normed(query, epsilon, query_norm_scale)
    dot = rows.reduce(retype(apply("mul", *both), dtypes.FLOAT32), [3], "add")
    dot = apply("div", dot, real("sqrt", width))
    root = apply("mul", apply("sign", dot), apply("sqrt", apply("max", apply("abs", dot), 1e-6)))
    value = unsqueeze(shaped("value", value, (*key.shape[:2], width)), 2)
    y = apply("mul", value, apply("sigmoid", root))
    return (y,) if conv_norm_scale is None else (y, _normed(y, epsilon, conv_norm_scale))


@op(domain=_DOMAIN)
def VarlenNGramHashMapping(
    ids: Tensor,
    multipliers: Tensor,
    vocab_sizes: Tensor,
    offsets: Tensor,
    past_ids: Tensor | None = None,
    head_offsets: Tensor | None = None,
    eos_token_id: Tensor | None = None,
    segment_ids: Tensor | None = None,
    past_segment_ids: Tensor | None = None,
    capture_count: Tensor | None = None,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    reset_on_eos: int = 0,
    state_update_capacity: int = 0,
) -> tuple[Tensor, ...]:
    if not 2 <= max_ngram_size <= 64:
        raise ModelError(f"max_ngram_size must be from 2 to 64, not {max_ngram_size}")
    require(ids.rank == multipliers.rank == 1, "the ids and the multipliers must be vectors")
    require(less_equal(max_ngram_size, multipliers.size), "there are too few multipliers")
    ragged, held = Ragged.of(offsets, ids.size), max_ngram_size - 1
    state = (ragged.starts.size, held)
    filler = as_scalar(eos_token_id, "eos_token_id") if eos_token_id else literal(pad_id, ids.dtype)
    past = shaped("past_ids", past_ids, state) if past_ids else broadcast_to(filler, state)
    segments = shaped("segment_ids", segment_ids or full(ids.shape, 0, dtypes.INT32), ids.shape)
    earlier = past_segment_ids or unsqueeze(gather(segments, ragged.starts, 0), 1)
    earlier = broadcast_to(earlier, state)

    mixes, cut = [apply("mul", ids, narrow(multipliers, 0, 0, 1))], literal(False)
    for back in range(1, max_ngram_size):
        token = ragged.before(past, ids, back)
        if eos_token_id and reset_on_eos:
            cut = apply("or", cut, apply("equal", token, filler))
        if segment_ids:
            same = apply("equal", ragged.before(earlier, segments, back), segments)
            cut = apply("or", cut, apply("not", same))
        term = apply("mul", where(cut, filler, token), narrow(multipliers, 0, back, 1))
        mixes.append(apply("xor", mixes[-1], term))
    orders = concat([reshape(mix, (ids.size, 1, 1)) for mix in mixes[1:]], 1)
    heads = (held, n_head_per_ngram)
    hashes = apply("mod", orders, reshape(vocab_sizes, heads))
    if head_offsets is not None:
        hashes = apply("add", hashes, reshape(head_offsets, heads))
    results = (
        reshape(hashes, (ids.size, held * n_head_per_ngram)),
        ragged.latest(past, ids, ragged.lengths),
        ragged.latest(earlier, segments, ragged.lengths),
    )
    if not state_update_capacity:
        return results
    ends, wanted = ragged.captured(capture_count, state_update_capacity)
    return *results, where(unsqueeze(wanted, 2), ragged.latest(past, ids, ends), pad_id)


@op(domain=_DOMAIN)
def NGramHashMapping(
    ids: Tensor,
    multipliers: Tensor,
    vocab_sizes: Tensor,
    past_ids: Tensor | None = None,
    head_offsets: Tensor | None = None,
    eos_token_id: Tensor | None = None,
    segment_ids: Tensor | None = None,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    reset_on_eos: int = 0,
) -> tuple[Tensor, Tensor]:
    require(ids.rank == 2, "the ids must be [batch, positions]")
    hashes, present, _ = VarlenNGramHashMapping(
        reshape(ids, (ids.size,)),
        multipliers,
        vocab_sizes,
        apply("mul", iota(ids.shape[0] + 1, dtypes.INT32), ids.shape[1]),
        past_ids,
        head_offsets,
        eos_token_id,
        segment_ids and reshape(cast(segment_ids, dtypes.INT32), (ids.size,)),
        max_ngram_size=max_ngram_size,
        n_head_per_ngram=n_head_per_ngram,
        pad_id=pad_id,
        reset_on_eos=reset_on_eos,
    )
    return reshape(hashes, (*ids.shape, hashes.shape[1])), present
