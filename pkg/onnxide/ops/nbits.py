"""onnxruntime's operators on weights that are quantised in blocks."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.errors import UnsupportedError
from onnxide.ir.context import options
from onnxide.ir.elementwise import apply
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.primitives import BlockWeights
from onnxide.ir.symbolic import Size, ceil_div, equal, product
from onnxide.ir.views import axis_index, broadcast_to, narrow, reinterpret, reshape
from onnxide.kernels.movement.rearrange import gather_or_zeros
from onnxide.kernels.quant.linear import dequantize, spread
from onnxide.kernels.quant.nbits import CODES, matmul_nbits
from onnxide.ops.registry import op


def _check_bits(bits: int) -> None:
    if bits not in CODES:
        raise UnsupportedError(f"codes must have 2, 4 or 8 bits, not {bits}")


def with_shape(x: Tensor, shape: tuple[Size, ...], name: str) -> Tensor:
    count = product(shape)
    require(equal(x.size, count), f"{name} must have {count} elements, not {x.size}")
    return reshape(x, shape)


def _unpacked_zeros(packed: Tensor, shape: tuple[Size, ...], bits: int) -> Tensor:
    """Codes of `shape`, from bytes in which each row starts afresh."""
    row_bytes = ceil_div(shape[-1] * bits, 8)
    packed = with_shape(packed, (*shape[:-1], row_bytes), "zero_points")
    codes = reinterpret(packed, CODES[bits], (*shape[:-1], row_bytes * (8 // bits)))
    return narrow(codes, -1, 0, shape[-1])


@op(domain="com.microsoft")
def MatMulNBits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    g_idx: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Tensor:
    """At `accuracy_level` 4, many rows are rounded to 8 bits a block. All else is float32."""
    _check_bits(bits)
    if weight_prepacked:
        raise UnsupportedError("the weights are prepacked for another runtime's kernels")
    require(K >= 0 and N >= 0, "K and N cannot be negative")
    require(block_size > 0 and block_size * bits % 8 == 0, "a block must fill whole bytes")
    require(
        a.rank > 0 and a.dtype.kind == scales.dtype.kind == "f32", "A and scales must be floats"
    )
    require(b.dtype is dtypes.UINT8, f"B must be uint8, not {b.dtype}")
    require(equal(a.shape[-1], K), f"A has {a.shape[-1]} columns, but K is {K}")
    blocks = -(-K // block_size)
    b = with_shape(b, (N, blocks, block_size * bits // 8), "B")
    scales = with_shape(scales, (N, blocks), "scales")
    if zero_points is not None and zero_points.dtype is dtypes.UINT8:
        zero_points = _unpacked_zeros(zero_points, (N, blocks), bits)
    elif zero_points is not None:
        require(zero_points.dtype.kind == "f32", "zero_points must be uint8 or floats")
        zero_points = with_shape(zero_points, (N, blocks), "zero_points")
    if g_idx is not None:
        require(g_idx.dtype is dtypes.INT32, f"g_idx must be int32, not {g_idx.dtype}")
        length = K if g_idx.size == K else blocks * block_size
        g_idx = with_shape(g_idx, (length,), "g_idx")
    weights = BlockWeights(b, N, K, bits, block_size, scales, zero_points, g_idx)
    coarse = accuracy_level == 4 and options().precision == "model"
    y = matmul_nbits(reshape(a, (product(a.shape[:-1]), K)), weights, coarse=coarse)
    y = reshape(y, (*a.shape[:-1], N))
    return y if bias is None else apply("add", y, with_shape(bias, (N,), "the bias"))


@op(domain="com.microsoft")
def GatherBlockQuantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    axis = axis_index(quantize_axis, data.rank)
    require(scales.rank == data.rank, "the scales must have the rank of the data")
    if data.dtype.is_float:
        require(zero_points is None, f"{data.dtype} takes no zero points")
        block_size = block_size or max(specialize(data.shape[axis], "it is one block"), 1)
        scales = broadcast_to(
            scales, (*data.shape[:axis], scales.shape[axis], *data.shape[axis + 1 :])
        )
    require(block_size > 0, "block_size must be positive")
    if data.dtype is dtypes.UINT8:
        _check_bits(bits)
        data = reinterpret(data, CODES[bits], (*data.shape[:-1], data.shape[-1] * (8 // bits)))
        if zero_points is not None:
            zero_points = _unpacked_zeros(zero_points, scales.shape, bits)
        else:
            zero_points = literal(1 << (bits - 1), dtypes.UINT8)
    scale = spread(scales, data.shape, axis, block_size)
    zero = zero_points and spread(zero_points, data.shape, axis, block_size)
    return gather_or_zeros(dequantize(data, scale, zero, scales.dtype), indices, gather_axis)
