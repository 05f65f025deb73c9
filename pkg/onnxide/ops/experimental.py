"""Operators that ONNX dropped by opset 10. Early exports have them, and onnxruntime runs them."""

from __future__ import annotations

from collections.abc import Sequence

from onnxide import dtypes
from onnxide.ir.elementwise import apply
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Size, all_of, equal, less_equal
from onnxide.ir.views import narrow, reshape
from onnxide.kernels.reduce.rows import mean
from onnxide.ops.movement import Slice
from onnxide.ops.registry import op
from onnxide.ops.shape import Identity

op(name="DynamicSlice")(Slice)
# onnxruntime writes these between two devices when it saves a model that it has optimised.
op(name="MemcpyFromHost")(Identity)
op(name="MemcpyToHost")(Identity)


@op()
def Affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return apply("add", apply("mul", x, alpha), beta)


@op()
def Scale(x: Tensor, *, scale: float = 1.0) -> Tensor:
    return apply("mul", x, scale)


@op()
def ScaledTanh(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return apply("mul", apply("tanh", apply("mul", x, beta)), alpha)


@op()
def ParametricSoftplus(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return apply("mul", apply("softplus", apply("mul", x, beta)), alpha)


def _require_images(x: Tensor) -> None:
    require(x.rank == 4, "the input must have shape [batch, channels, height, width]")


@op()
def ImageScaler(x: Tensor, *, bias: Sequence[float] = (), scale: float = 1.0) -> Tensor:
    _require_images(x)
    y = apply("mul", x, scale)
    if not bias:
        return y
    require(equal(x.shape[1], len(bias)), f"the bias must have {x.shape[1]} values")
    shifts = literal(bias, dtypes.FLOAT32 if x.dtype.kind == "f32" else x.dtype)
    return apply("add", y, reshape(shifts, (len(bias), 1, 1)))


@op()
def Crop(x: Tensor, *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor:
    _require_images(x)
    require(len(border) == 4 and len(scale) in (0, 2), "border takes four values, and scale two")
    left, top, right, bottom = border
    for axis, start, margin in ((2, top, bottom), (3, left, right)):
        count: Size = scale[axis - 2] if scale else x.shape[axis] - start - margin
        fits = all_of(less_equal(0, count), less_equal(start + count, x.shape[axis]))
        require(min(border) >= 0 and fits, f"the crop does not lie within axis {axis}")
        x = narrow(x, axis, start, count)
    return x


@op(name="MeanVarianceNormalization")
def first_mean_variance_normalization(
    x: Tensor, *, across_channels: int = 0, normalize_variance: int = 1
) -> Tensor:
    _require_images(x)
    axes = (0, 1, 2, 3) if across_channels else (0, 2, 3)
    centred = apply("sub", x, mean(x, axes))
    if not normalize_variance:
        return centred
    deviation = apply("sqrt", mean(apply("mul", centred, centred), axes))
    return apply("div", centred, deviation)
