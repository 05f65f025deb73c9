"""Normalisation over layers, batches, instances and groups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import f32, per_element, u32
from onnxide.errors import ModelError
from onnxide.ir.elementwise import apply, cast, full, retype
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor, Value
from onnxide.ir.symbolic import divides, less_equal
from onnxide.ir.views import (
    axis_index,
    broadcast_to,
    memory_order,
    move_axis,
    narrow,
    reshape,
)
from onnxide.kernels.checks import require_float32, shaped, widened
from onnxide.kernels.movement.rearrange import gather
from onnxide.kernels.reduce.planes import normalize_planes, unfolded
from onnxide.kernels.reduce.rows import mean, normalize, reduce, to_unit_length
from onnxide.onnx_io.ir import Node
from onnxide.ops.registry import op


class _Moments(NamedTuple):
    mean: Tensor
    centred: Tensor
    variance: Tensor


def _moments(x: Tensor, axes: Sequence[int]) -> _Moments:
    """The variance is taken around the mean, so that a large mean cancels nothing."""
    average = mean(widened(x), axes)
    centred = apply("sub", widened(x), average)
    return _Moments(average, centred, mean(apply("mul", centred, centred), axes))


def _inverse_deviation(variance: Tensor, epsilon: float) -> Tensor:
    return apply("reciprocal", apply("sqrt", apply("add", variance, epsilon)))


def _affine(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    y = apply("mul", x, broadcast_to(scale, x.shape))
    return y if bias is None else apply("add", y, broadcast_to(bias, x.shape))


def _per_channel(name: str, values: Tensor, x: Tensor) -> Tensor:
    """One value a channel, shaped to broadcast against `x`."""
    return reshape(shaped(name, values, x.shape[1:2]), (x.shape[1], *[1] * (x.rank - 2)))


def _layer_norm(
    x: Tensor, scale: Tensor, bias: Tensor | None, axis: int, epsilon: float, *, centre: bool
) -> Tensor:
    axes = range(axis_index(axis, x.rank), x.rank)
    return _affine(normalize(x, axes, epsilon, centre=centre), scale, bias)


def _typed_by_scale(
    x: Tensor, scale: Tensor, bias: Tensor | None, axis: int, epsilon: float, *, centre: bool
) -> Tensor:
    """The input may be of another float type than the scale, whose type the result has."""
    require(scale.dtype.is_float, f"the scale must be a float, not {scale.dtype}")
    if dtypes.FLOAT64 not in (x.dtype, scale.dtype):
        return retype(_layer_norm(x, scale, bias, axis, epsilon, centre=centre), scale.dtype)
    axes = range(axis_index(axis, x.rank), x.rank)
    return _affine(cast(normalize(x, axes, epsilon, centre=centre), scale.dtype), scale, bias)


def _layer_statistics(
    x: Tensor, axis: int, epsilon: float, *, centre: bool
) -> tuple[Tensor, Tensor]:
    """The mean and the inverse deviation, which only training asks for."""
    axes = range(axis_index(axis, x.rank), x.rank)
    if centre:
        average, _, variance = _moments(x, axes)
    else:
        variance = mean(apply("mul", widened(x), widened(x)), axes)
        average = full(variance.shape, 0.0, dtypes.FLOAT32)
    return average, _inverse_deviation(variance, epsilon)


# onnxruntime's optimiser has written this operator into models of every opset. It lets
# this and the simplified form carry any other attribute.
@op()
def LayerNormalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
    **_unchecked: object,
) -> tuple[Tensor, ...]:
    y = _typed_by_scale(x, scale, bias, axis, epsilon, centre=True)
    statistics = _layer_statistics(x, axis, epsilon, centre=True) if outputs > 1 else ()
    return y, *(cast(each, dtypes.from_onnx(stash_type)) for each in statistics)


@op(since=23)
def RMSNormalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return _typed_by_scale(x, scale, None, axis, epsilon, centre=False)


@op()
def SimplifiedLayerNormalization(
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
    **_unchecked: object,
) -> tuple[Tensor, ...]:
    y = RMSNormalization(x, scale, axis=axis, epsilon=epsilon)
    statistics = _layer_statistics(x, axis, epsilon, centre=False)[1:] if outputs > 1 else ()
    return y, *(cast(each, dtypes.from_onnx(stash_type)) for each in statistics)


def _skip_sum(x: Tensor, skip: Tensor, bias: Tensor | None) -> Tensor:
    total = apply("add", x, broadcast_to(skip, x.shape))
    return total if bias is None else apply("add", total, broadcast_to(bias, x.shape))


def _skip_norm(
    total: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float, node: Node, *, centre: bool
) -> tuple[Value, ...]:
    y = _layer_norm(total, gamma, beta, -1, epsilon, centre=centre)
    if not any(node.outputs[1:3]):
        return y, None, None, total
    return y, *_layer_statistics(total, -1, epsilon, centre=centre), total


@op(domain="com.microsoft")
def SkipLayerNormalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    node: Node,
) -> tuple[Value, ...]:
    return _skip_norm(_skip_sum(x, skip, bias), gamma, beta, epsilon, node, centre=True)


@op(domain="com.microsoft")
def SkipSimplifiedLayerNormalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    node: Node,
) -> tuple[Value, ...]:
    return _skip_norm(_skip_sum(x, skip, bias), gamma, None, epsilon, node, centre=False)


@op(domain="com.microsoft")
def EmbedLayerNormalization(
    input_ids: Tensor,
    segment_ids: Tensor | None = None,
    words: Tensor | None = None,
    positions: Tensor | None = None,
    segments: Tensor | None = None,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    if words is None or positions is None or gamma is None:
        raise ModelError("the word embedding, the position embedding and gamma are required")
    require(input_ids.rank == 2, "input_ids must have shape [batch, sequence]")
    require(words.rank == positions.rank == 2, "the embeddings must be matrices")
    batch, length = input_ids.shape
    if position_ids is None:
        require(less_equal(length, positions.shape[0]), "there are more tokens than positions")
        placed = narrow(positions, 0, 0, length)
    else:
        placed = gather(positions, position_ids, 0)
    segment = None if segments is None or segment_ids is None else gather(segments, segment_ids, 0)
    total = _skip_sum(gather(words, input_ids, 0), placed, segment)
    if mask is None:
        unmasked = full((batch,), 0, dtypes.INT32)
    else:
        unmasked = reduce(cast(apply("equal", mask, 1), dtypes.INT32), [1], "add", keepdims=False)
    return _layer_norm(total, gamma, beta, -1, epsilon, centre=True), unmasked, total


@op(since=7)
def BatchNormalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    input_mean: Tensor,
    input_var: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    opset: int,
    outputs: int,
) -> tuple[Tensor, ...]:
    require(x.rank > 0, "the input must have a batch axis")
    data, wide = reshape(x, (x.size, 1)) if x.rank == 1 else x, widened(x).dtype

    def spread(name: str, values: Tensor) -> Tensor:
        values = cast(values, wide)
        return _per_channel(name, values, data) if spatial else shaped(name, values, data.shape[1:])

    def factor(variance: Tensor) -> Tensor:
        return apply("div", spread("scale", scale), apply("sqrt", apply("add", variance, epsilon)))

    if not (training_mode if opset >= 14 else outputs > 1):
        gain = factor(spread("var", input_var))
        shift = apply("sub", spread("B", bias), apply("mul", spread("mean", input_mean), gain))
        return (reshape(_affine(data, gain, shift), x.shape),)

    def running(old: Tensor, new: Tensor) -> Tensor:
        kept = apply("mul", cast(old, wide), momentum)
        blend = apply("add", kept, apply("mul", reshape(new, old.shape), 1 - momentum))
        return retype(blend, old.dtype)

    moments = _moments(data, [0, *range(2, data.rank)] if spatial else [0])
    y = _affine(moments.centred, factor(moments.variance), spread("B", bias))
    # As in onnxruntime and cuDNN, the `saved_var` of early opsets is the inverse deviation.
    saved = (moments.mean, _inverse_deviation(moments.variance, epsilon))
    return (
        reshape(retype(y, x.dtype), x.shape),
        running(input_mean, moments.mean),
        running(input_var, moments.variance),
        *(retype(reshape(each, input_mean.shape), x.dtype) for each in saved),
    )


@op(since=6)
def InstanceNormalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    require(x.rank >= 2, "the input must have a batch and a channel axis")
    y = normalize_planes(unfolded(x), epsilon)
    return reshape(_affine(y, _per_channel("scale", scale, y), _per_channel("B", bias, y)), x.shape)


@op(since=18)
def GroupNormalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    opset: int = 21,
) -> Tensor:
    require(x.rank >= 2, "the input must have a batch and a channel axis")
    batch, channels, *plane = x.shape
    message = f"{channels} channels cannot form {num_groups} groups"
    require(num_groups > 0 and divides(num_groups, channels), message)
    grouped = reshape(x, (batch, num_groups, channels // num_groups, *plane))
    y = normalize_planes(grouped, epsilon)
    if opset >= 21:
        y = reshape(y, x.shape)  # Before, the scale and the bias had one value a group.
    y = _affine(y, _per_channel("scale", scale, y), _per_channel("bias", bias, y))
    return reshape(y, x.shape)


@op(domain="com.microsoft")
def GroupNorm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Tensor:
    require(activation in (0, 1), f"activation is {activation}, not 0 (none) or 1 (SiLU)")
    require(x.rank >= 2, "the input must have a batch and a channel axis")
    x = move_axis(x, -1, 1) if channels_last else x
    y = GroupNormalization(x, gamma, beta, num_groups=groups, epsilon=epsilon)
    y = apply("swish", y, 1.0) if activation else y
    return move_axis(y, 1, -1) if channels_last else y


@op(domain="com.microsoft")
def SkipGroupNorm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor,
    bias: Tensor | None = None,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    plane = [1] * (x.rank - 2)
    if skip.rank == 2:
        batch, channels = skip.shape
        skip = reshape(skip, (batch, *plane, channels) if channels_last else (*skip.shape, *plane))
    if bias is not None and not channels_last:
        bias = _per_channel("bias", bias, x)
    total = _skip_sum(x, skip, bias)
    form = {"groups": groups, "activation": activation, "channels_last": channels_last}
    return GroupNorm(total, gamma, beta, epsilon=epsilon, **form), total


@op(since=9)
def MeanVarianceNormalization(
    x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    moments = _moments(x, axes or range(x.rank))
    deviation = apply("add", apply("sqrt", moments.variance), epsilon)
    return retype(apply("div", moments.centred, deviation), x.dtype)


@op()
def LpNormalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    require(p in (1, 2), f"p is {p}, not 1 or 2")
    return to_unit_length(x, axis, p)


@op()
def LRN(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    require_float32(x)
    require(x.rank >= 2, "the input must have a batch and a channel axis")
    require(size > 0, f"size is {size}, and must be positive")
    return per_element(
        "reduce/local_response.wgsl",
        x.shape,
        x.dtype,
        cost=32,
        order=memory_order(x),
        x=x,
        before=u32((size - 1) // 2),
        after=u32(size // 2),
        gain=f32(alpha / size),
        beta=f32(beta),
        bias=f32(bias),
    )
