"""onnxruntime's QLinear operators: each is a float operator between a dequantise and a quantise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnxide import dtypes
from onnxide.ir.elementwise import apply, cast, opaque, where
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import product
from onnxide.ir.views import axis_index, move_axis, reshape
from onnxide.kernels.movement.rearrange import as_scalar, concat
from onnxide.kernels.quant.linear import centre, dequantize, quantize, to_codes
from onnxide.kernels.reduce.rows import mean, reduce, softmax
from onnxide.onnx_io.ir import Node
from onnxide.ops.activation import LeakyRelu
from onnxide.ops.fused import channels_first
from onnxide.ops.normalization import EmbedLayerNormalization
from onnxide.ops.pooling import AveragePool, mean_with_zeros
from onnxide.ops.registry import op

MICROSOFT = "com.microsoft"


def _scalars(scale: Tensor, zero_point: Tensor | None) -> tuple[Tensor, Tensor | None]:
    return as_scalar(scale, "a scale"), zero_point and as_scalar(zero_point, "a zero point")


def _real(x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    return dequantize(x, *_scalars(scale, zero_point))


def _codes(y: Tensor, scale: Tensor, zero_point: Tensor | None, like: Tensor) -> Tensor:
    return quantize(y, *_scalars(scale, zero_point), like.dtype)


@op(domain=MICROSOFT, name="QLinearAdd")
@op(domain=MICROSOFT, name="QLinearMul")
def _binary(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor | None = None,
    b: Tensor | None = None,
    b_scale: Tensor | None = None,
    b_zero_point: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    *,
    node: Node,
) -> Tensor:
    left = _real(a, a_scale, a_zero_point)
    right = _real(_given(b, "B"), _given(b_scale, "B_scale"), b_zero_point)
    y = apply(node.op.removeprefix("QLinear").lower(), left, right)
    return _codes(y, _given(y_scale, "C_scale"), y_zero_point, a)


def _given(x: Tensor | None, name: str) -> Tensor:
    """An input that is required, though it follows an optional one."""
    require(x is not None, f"the input {name} is missing")
    assert x is not None
    return x


def _unary(name: str, function: Any) -> None:
    @op(domain=MICROSOFT, name=f"QLinear{name}")
    def quantized(
        x: Tensor,
        x_scale: Tensor,
        x_zero_point: Tensor | None = None,
        y_scale: Tensor | None = None,
        y_zero_point: Tensor | None = None,
        **attributes: Any,
    ) -> Tensor:
        y = function(_real(x, x_scale, x_zero_point), **attributes)
        return _codes(y, _given(y_scale, "Y_scale"), y_zero_point, x)


@op(domain=MICROSOFT, name="QLinearAveragePool")
@op(domain=MICROSOFT, name="QLinearGlobalAveragePool")
def _average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    *,
    channels_last: int = 0,
    **window: Any,
) -> Tensor:
    """A mean of codes often lies halfway between two, so each rounding is onnxruntime's."""
    x = channels_first(x) if channels_last else x
    x_scale, x_zero_point = _scalars(x_scale, x_zero_point)
    y_scale, y_zero_point = _scalars(_given(y_scale, "y_scale"), y_zero_point)
    require(x.rank > 2, "the input must have a batch, a channel and a spatial axis")
    plane = x.shape[2:]
    if tuple(window.get("kernel_shape", plane)) == plane and not any(window.get("pads", ())):
        total = cast(reduce(centre(x, x_zero_point), range(2, x.rank), "add"), dtypes.FLOAT32)
        factor = apply("div", x_scale, apply("mul", y_scale, product(plane)))
        y = to_codes(apply("mul", total, factor), y_zero_point, x.dtype)
    else:
        real = opaque(dequantize(x, x_scale, x_zero_point))
        means = mean_with_zeros if window.pop("count_include_pad", 0) else AveragePool
        steps = apply("div", means(real, **window), y_scale)
        steps = apply("add", steps, cast(y_zero_point, dtypes.FLOAT32)) if y_zero_point else steps
        y = to_codes(steps, None, x.dtype)
    return move_axis(y, 1, -1) if channels_last else y


@op(domain=MICROSOFT)
def QLinearSoftmax(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    **attributes: int,
) -> Tensor:
    """The attribute `opset` is the version of Softmax that the node stands for."""
    real, merges = _real(x, x_scale, x_zero_point), attributes.get("opset", 13) < 13
    axis = axis_index(attributes.get("axis", -1), x.rank)
    if merges:
        real = reshape(real, (*x.shape[:axis], product(x.shape[axis:])))
    scale, zero_point = _scalars(_given(y_scale, "y_scale"), y_zero_point)
    # onnxruntime gives certainty a whole number of steps: 254 for a scale of 1 / 255 in float32.
    steps = apply("floor", apply("reciprocal", scale))
    y = to_codes(apply("mul", softmax(real, axis), steps), zero_point, x.dtype)
    return reshape(y, x.shape)


def _mean(x: Tensor, *, axes: Sequence[int] = (), keepdims: int = 1) -> Tensor:
    return mean(x, axes or range(x.rank), keepdims=bool(keepdims))


_unary("Sigmoid", lambda x: apply("sigmoid", x))
_unary("LeakyRelu", LeakyRelu)
_unary("ReduceMean", _mean)


@op(domain=MICROSOFT)
def QLinearConcat(y_scale: Tensor, y_zero_point: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    whole = len(inputs) > 0 and len(inputs) % 3 == 0
    require(whole, "each input must come with a scale and a zero point")
    parts = [_real(*inputs[i : i + 3]) for i in range(0, len(inputs), 3)]
    return _codes(concat(parts, axis), y_scale, y_zero_point, y_zero_point)


@op(domain=MICROSOFT)
def QEmbedLayerNormalization(
    input_ids: Tensor, *others: Tensor | None, epsilon: float = 1e-12
) -> tuple[Tensor, Tensor]:
    """The three embeddings, gamma and beta; the mask; then their scales, and their zero points."""
    require(len(others) == 17, "expected 18 inputs")
    segment_ids, codes, mask = others[0], others[1:6], others[6]
    tables = [
        table and _real(table, _given(scale, "of a table's scale"), zero)
        for table, scale, zero in zip(codes, others[7:12], others[12:], strict=True)
    ]
    words, positions, segments, gamma, beta = tables
    return EmbedLayerNormalization(
        input_ids, segment_ids, words, positions, segments, gamma, beta, mask, epsilon=epsilon
    )[:2]


@op(domain=MICROSOFT)
def QLinearWhere(
    condition: Tensor,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    y: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    z_scale: Tensor,
    z_zero_point: Tensor,
) -> Tensor:
    z = where(condition, _real(x, x_scale, x_zero_point), _real(y, y_scale, y_zero_point))
    return _codes(z, z_scale, z_zero_point, x)
