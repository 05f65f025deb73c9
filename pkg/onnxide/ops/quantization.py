"""Quantising and dequantising, and the products of quantised tensors."""

from __future__ import annotations

from typing import Any

from onnxide import dtypes
from onnxide.errors import ModelError
from onnxide.ir.elementwise import apply, cast
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import equal
from onnxide.ir.views import move_axis, permute, reshape
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.movement.rearrange import as_scalar
from onnxide.kernels.quant.integer_matmul import by_column, by_row, integer_matmul
from onnxide.kernels.quant.linear import (
    centre,
    dequantize,
    is_zero,
    quantize,
    quantize_dynamically,
    spread,
    stored,
    to_codes,
)
from onnxide.kernels.reduce.rows import reduce
from onnxide.ops.convolution import Conv
from onnxide.ops.registry import op

MICROSOFT = "com.microsoft"


def _float(x: Tensor) -> Tensor:
    return cast(x, dtypes.FLOAT32)


@op(since=10)
@op(domain=MICROSOFT)
def QuantizeLinear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
    opset: int,
) -> Tensor:
    dtype = zero_point.dtype if zero_point else dtypes.UINT8
    if output_dtype:
        named = dtypes.from_onnx(output_dtype)
        require(not zero_point or named is dtype, f"output_dtype is {named}, but the zero {dtype}")
        dtype = named
    # Before opset 23 the precision is left open, and onnxruntime divides in float32.
    working = scale.dtype if opset >= 23 and scale.dtype.bits == 16 else dtypes.FLOAT32
    working = dtypes.from_onnx(precision) if precision else working
    require(working.is_float, f"cannot divide in {working}")
    working = working if working.kind == "f32" else dtypes.FLOAT32
    divisor = cast(spread(scale, x.shape, axis, block_size), working)
    steps = cast(apply("div", cast(x, working), divisor, dtype=dtypes.FLOAT32), working)
    zero = None if is_zero(zero_point) else zero_point
    return to_codes(
        _float(steps), zero and spread(zero, x.shape, axis, block_size), dtype, saturate
    )


@op(since=10)
@op(domain=MICROSOFT)
def DequantizeLinear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = dtypes.from_onnx(output_dtype) if output_dtype else scale.dtype
    dtype = dtypes.FLOAT32 if dtype is dtypes.FLOAT8_E8M0FNU else dtype
    zero = zero_point and spread(zero_point, x.shape, axis, block_size)
    return dequantize(x, spread(scale, x.shape, axis, block_size), zero, dtype)


@op(since=11)
def DynamicQuantizeLinear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return quantize_dynamically(x)


@op(since=10)
def MatMulInteger(
    a: Tensor, b: Tensor, a_zero_point: Tensor | None = None, b_zero_point: Tensor | None = None
) -> Tensor:
    return integer_matmul(a, b, a_zero_point, b_zero_point)


@op(since=10)
def ConvInteger(
    x: Tensor,
    w: Tensor,
    x_zero_point: Tensor | None = None,
    w_zero_point: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    require(not x_zero_point or equal(x_zero_point.size, 1), "x_zero_point must be one value")
    pixels = centre(stored(x), x_zero_point and reshape(x_zero_point, ()))
    return Conv(pixels, centre(w, w_zero_point and spread(w_zero_point, w.shape, 0)), **attributes)


def _requantize(sums: Tensor, scale: Tensor, y_scale: Tensor, y_zero_point: Tensor) -> Tensor:
    """Sums in units of `scale` as codes, with the scales combined first as onnxruntime has it."""
    require(equal(y_scale.size * y_zero_point.size, 1), "the output takes one scale and zero point")
    steps = apply("mul", _float(sums), apply("div", scale, _float(reshape(y_scale, ()))))
    return to_codes(steps, reshape(y_zero_point, ()), y_zero_point.dtype)


def _product_scale(a: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    if a.rank == 1 < b_scale.rank:  # The product has no axis of rows.
        b_scale = reshape(b_scale, (*b_scale.shape[:-2], b_scale.shape[-1]))
    return apply("mul", _float(by_row(a_scale, a)), _float(by_column(b_scale)))


@op(since=10)
def QLinearMatMul(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    if a.dtype.is_integer and b.dtype.is_integer:
        sums = integer_matmul(a, b, a_zero_point, b_zero_point)
        return _requantize(sums, _product_scale(a, a_scale, b_scale), y_scale, y_zero_point)
    left = dequantize(a, by_row(a_scale, a), by_row(a_zero_point, a))
    y = matmul(left, dequantize(b, by_column(b_scale), by_column(b_zero_point)))
    return quantize(y, by_column(y_scale), by_column(y_zero_point), y_zero_point.dtype)


@op(since=10)
def QLinearConv(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    sums = ConvInteger(x, w, x_zero_point, w_zero_point, **attributes)
    if bias is not None:
        sums = apply("add", sums, spread(bias, sums.shape, 1))
    require(equal(x_scale.size, 1), "x_scale must be one value")
    scale = apply("mul", _float(reshape(x_scale, ())), _float(spread(w_scale, sums.shape, 1)))
    return _requantize(sums, scale, y_scale, y_zero_point)


@op(domain=MICROSOFT, name="QLinearConv")
def qlinear_conv_in_either_layout(
    x: Tensor, *others: Tensor | None, channels_last: int = 0, **attributes: Any
) -> Tensor:
    require(len(others) in (7, 8) and None not in others[:7], "expected 8 inputs, and a bias")
    require(x.rank >= 3, "the input must have a batch, a spatial and a channel axis")
    y = QLinearConv(
        move_axis(x, -1, 1) if channels_last else x, *filter(None, others), **attributes
    )
    return move_axis(y, 1, -1) if channels_last else y


@op(domain=MICROSOFT)
def MatMulInteger16(a: Tensor, b: Tensor) -> Tensor:
    require(a.dtype.is_integer and b.dtype.is_integer, "A and B must be integers")
    dtype = dtypes.INT32 if a.dtype.is_signed or b.dtype.is_signed else dtypes.UINT32
    return matmul(cast(a, dtype), cast(b, dtype))


@op(domain=MICROSOFT)
def MulInteger(
    a: Tensor,
    a_zero_point: Tensor | None = None,
    b: Tensor | None = None,
    b_zero_point: Tensor | None = None,
) -> Tensor:
    if b is None:
        raise ModelError("the input B is missing")
    pairs = ((a, a_zero_point), (b, b_zero_point))
    return apply("mul", *(centre(x, zero and as_scalar(zero, "a zero point")) for x, zero in pairs))


@op(domain=MICROSOFT)
def ReduceSumInteger(x: Tensor, *, axes: list[int], keepdims: int) -> Tensor:
    wide = cast(x, dtypes.INT32 if x.dtype.is_signed else dtypes.UINT32)
    return reduce(wide, axes or range(x.rank), "add", keepdims=bool(keepdims))


@op(domain=MICROSOFT)
def MatMulIntegerToFloat(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero_point: Tensor | None = None,
    b_zero_point: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    sums = _float(integer_matmul(a, b, a_zero_point, b_zero_point))
    y = apply("mul", sums, _product_scale(a, a_scale, b_scale), dtype=a_scale.dtype)
    return y if bias is None else apply("add", y, bias)


@op(domain=MICROSOFT)
def DynamicQuantizeMatMul(
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    codes, scale, zero_point = quantize_dynamically(a)
    return MatMulIntegerToFloat(codes, b, scale, b_scale, zero_point, b_zero_point, bias)


@op(domain=MICROSOFT)
def QGemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    require(a.rank == 2 and b.rank == 2, "A and B must be matrices")
    a, b = permute(a, (1, 0)) if transA else a, permute(b, (1, 0)) if transB else b
    sums = integer_matmul(a, b, a_zero_point, b_zero_point)
    sums = sums if c is None else apply("add", sums, c)
    scale = _product_scale(a, apply("mul", a_scale, alpha), b_scale)
    if y_scale is None or y_zero_point is None:
        require(y_scale is y_zero_point, "y_scale and y_zero_point must be given together")
        return apply("mul", _float(sums), scale)
    return _requantize(sums, scale, y_scale, y_zero_point)
