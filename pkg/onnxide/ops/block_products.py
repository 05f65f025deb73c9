"""onnxruntime's other products with weights in blocks: code tables, small floats, fusions."""

from __future__ import annotations

from typing import Any

from onnxide import dtypes
from onnxide.ir.elementwise import apply, call, full, retype
from onnxide.ir.guards import decide, require, specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import ceil_div, equal
from onnxide.ir.views import narrow, permute, reinterpret, reshape
from onnxide.kernels.checks import require_float32
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.movement.rearrange import as_scalar
from onnxide.kernels.quant.linear import dequantize, quantize, spread
from onnxide.ops.activation import MICROSOFT
from onnxide.ops.fused import activate
from onnxide.ops.nbits import MatMulNBits, with_shape
from onnxide.ops.normalization import RMSNormalization
from onnxide.ops.registry import op


def _times_rows(a: Tensor, rows: Tensor, bias: Tensor | None = None) -> Tensor:
    y = retype(matmul(a, permute(rows, (1, 0))), a.dtype)
    return y if bias is None else apply("add", y, with_shape(bias, rows.shape[:1], "the bias"))


@op(domain=MICROSOFT)
def MatMulBnb4(
    a: Tensor,
    b: Tensor,
    absmax: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    training_mode: int = 0,
    transB: int = 1,
) -> Tensor:
    """Blocks run on from one row of the weights into the next."""
    require_float32(a, absmax)
    require(quant_type in (0, 1), f"quant_type is {quant_type}, not 0 (FP4) or 1 (NF4)")
    require(K > 0 and N > 0 and block_size > 0, "K, N and block_size must be positive")
    require(b.dtype is dtypes.UINT8, f"B must be uint8, not {b.dtype}")
    count, pairs = N * K, (N * K + 1) // 2
    halves = reinterpret(with_shape(b, (pairs,), "B"), dtypes.UINT4, (pairs, 2))
    # The first of two codes is in the high half of its byte.
    codes = narrow(reshape(narrow(halves, 1, 1, 2, -1), (2 * pairs,)), 0, 0, count)
    scales = with_shape(absmax, (ceil_div(count, block_size),), "absmax")
    levels = call("nf4_level" if quant_type else "fp4_level", dtypes.FLOAT32, [codes])
    weights = apply("mul", levels, spread(scales, (count,), 0, block_size), dtype=a.dtype)
    rows = reshape(weights, (N, K))
    return _times_rows(a, rows if transB else permute(rows, (1, 0)))


@op(domain=MICROSOFT)
def MatMulBlockQuantizedFp4Weight(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    overall_scale: Tensor,
    input_scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    block_size: int = 16,
) -> Tensor:
    """By its schema, `input_scale` changes nothing."""
    require(b.dtype is scales.dtype is dtypes.UINT8, "B and weight_scale must be uint8")
    require(b.rank == 2 and block_size > 0, "B must be a matrix, and block_size positive")
    codes = reinterpret(b, dtypes.FLOAT4_E2M1FN, (b.shape[0], 2 * b.shape[1]))
    steps = spread(
        reinterpret(scales, dtypes.FLOAT8_E4M3FN, scales.shape), codes.shape, 1, block_size
    )
    overall = as_scalar(overall_scale, "weight_scale_2")
    return _times_rows(
        a, apply("mul", dequantize(codes, steps, None), overall, dtype=a.dtype), bias
    )


@op(domain=MICROSOFT)
def MatMulBlockQuantizedFp8Weight(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    a_scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    block_size: int = 128,
) -> Tensor:
    require(b.rank == 2 and block_size > 0, "B must be a matrix, and block_size positive")
    if a_scale is not None:
        step = as_scalar(a_scale, "a_scale")
        a = dequantize(quantize(a, step, None, dtypes.FLOAT8_E4M3FN), step, None, a.dtype)
    return _times_rows(
        a, dequantize(b, spread(scales, b.shape, 1, block_size), None, a.dtype), bias
    )


def _projected(x: Tensor, weights: list[Tensor | None], **attributes: Any) -> Tensor:
    b, scales, bias = weights
    require(b is not None and scales is not None, "each projection needs weights and scales")
    assert b is not None and scales is not None
    return MatMulNBits(x, b, scales, bias=bias, **attributes)


def _normalized(
    a: Tensor, skip: Tensor | None, gain: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor]:
    total = a if skip is None else apply("add", a, skip)
    return total if gain is None else RMSNormalization(total, gain, epsilon=epsilon), total


def _projections(inputs: tuple[Tensor | None, ...], count: int) -> list[list[Tensor | None]]:
    require(len(inputs) <= 3 * count, f"expected at most {3 * count + 3} inputs")
    padded = [*inputs, *[None] * 3 * count]
    return [padded[3 * i : 3 * i + 3] for i in range(count)]


@op(domain=MICROSOFT)
def MatMulNBitsMlp(
    a: Tensor,
    skip: Tensor | None = None,
    gain: Tensor | None = None,
    *weights: Tensor | None,
    activation: str,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    epsilon: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    x, total = _normalized(a, skip, gain, epsilon)
    form = {
        "K": K,
        "N": N,
        "block_size": block_size,
        "bits": bits,
        "accuracy_level": accuracy_level,
    }
    gate, up = (_projected(x, each, **form) for each in _projections(weights, 2))
    name = {"silu": "Silu", "gelu": "Gelu", "relu": "Relu"}.get(activation.lower(), activation)
    return apply("mul", activate(gate, name), up), total


@op(domain=MICROSOFT)
def MatMulNBitsQkv(
    a: Tensor,
    skip: Tensor | None = None,
    gain: Tensor | None = None,
    *weights: Tensor | None,
    K: int,
    Nq: int,
    Nkv: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    epsilon: float = 1e-6,
) -> tuple[Tensor, ...]:
    x, total = _normalized(a, skip, gain, epsilon)
    form = {"K": K, "block_size": block_size, "bits": bits, "accuracy_level": accuracy_level}
    widths = zip(_projections(weights, 3), (Nq, Nkv, Nkv), strict=True)
    return *(_projected(x, each, N=width, **form) for each, width in widths), total


@op(domain=MICROSOFT)
def MatMulNBitsQLoRA(
    x: Tensor,
    w: Tensor,
    scales: Tensor,
    down: Tensor,
    down_scales: Tensor,
    up: Tensor,
    up_scales: Tensor,
    *,
    K: int,
    N: int,
    bits: int = 4,
    block_size: int = 32,
    lora_bits: int = 8,
    lora_block_size: int = 32,
    accuracy_level: int = 0,
) -> Tensor:
    form: dict[str, Any] = {"K": K, "accuracy_level": accuracy_level}
    y = MatMulNBits(x, w, scales, N=N, bits=bits, block_size=block_size, **form)
    if decide(equal(up.size, 0)):
        return y
    require(down_scales.rank == 2, "lora_A_scales must be a matrix")
    rank = specialize(down_scales.shape[0], "the product is built around the adapter's rank")
    adapter: dict[str, Any] = {"bits": lora_bits, "block_size": lora_block_size}
    if decide(equal(down.size, 0)):
        low = full((*x.shape[:-1], rank), 0, x.dtype)
    else:
        low = MatMulNBits(x, down, down_scales, N=rank, **adapter, **form)
    return apply("add", y, MatMulNBits(low, up, up_scales, K=rank, N=N, **adapter))
