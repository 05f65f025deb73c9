"""Convolution of bytes, four multiplications an instruction."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import vector
from onnxide.ir.elementwise import apply
from onnxide.ir.nodes import Tensor
from onnxide.ir.primitives import ByteConv
from onnxide.ir.symbolic import Size, product
from onnxide.ir.views import move_axis, reinterpret, reshape
from onnxide.kernels.conv.convolution import geometry_of
from onnxide.kernels.matmul.product import Problem, multiply
from onnxide.kernels.matmul.weights import repack

_EACH_BYTE = 0x01010101
_TOP_BITS = 0x80808080 - (1 << 32)


def byte_conv_kernel(op: ByteConv) -> Tensor:
    conv, groups = op.conv, op.conv.groups
    (maps, depth, *_), taps = conv.w.shape, math.prod(conv.kernel)
    words, n = depth // 4, maps // groups
    pixels = reinterpret(conv.x, dtypes.INT32, (*conv.x.shape[:-1], groups, words))
    if op.shift:  # Flipping its top bit moves a byte between the signed and the unsigned range.
        pixels = apply("xor", pixels, _TOP_BITS)
    outside = apply("mul", apply("and", apply("add", op.outside, op.shift), 255), _EACH_BYTE)
    interleaved = repack(reshape(conv.w, (maps, words, 4, taps)), (3, 1, 0, 2))
    weights = move_axis(reinterpret(interleaved, dtypes.INT32, (taps * words, groups, n)), 1, 0)

    def operands(lanes: Callable[[Size], int]) -> dict[str, Any]:
        return geometry_of(conv) | {
            "a": vector(pixels, lanes(words)),
            "b": vector(weights),
            "a_flipped": False,
            "b_flipped": False,
            "outside": outside,
            "w_zero": op.w_zero and vector(reshape(op.w_zero, (groups, n))),
            "dot": "dot4I8Packed" if conv.w.dtype.is_signed else "dot4U8Packed",
        }

    problem = Problem(groups, conv.x.shape[0] * product(conv.outputs), n, taps * words)
    template = "quant/convolution_bytes.wgsl"
    return multiply(template, problem, dtypes.INT32, operands, batch_inside=True)
