"""Products of quantised integers, summed exactly in int32."""

from __future__ import annotations

from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, launch, u32, vector
from onnxide.ir.context import target
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.primitives import ByteMatMul, compute
from onnxide.ir.symbolic import Size, ceil_div, divides, equal, less, less_equal, product
from onnxide.ir.views import broadcast_to, reinterpret, reshape
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.matmul.weights import repack
from onnxide.kernels.quant.linear import centre, is_single, is_zero

_THREADS = 128


def by_row(parameter: Tensor, a: Tensor) -> Tensor:
    """A scale or a zero point of the left operand, as it broadcasts to that and to the product."""
    if is_single(parameter):
        return reshape(parameter, ())
    return reshape(parameter, (parameter.size, 1)) if parameter.rank == 1 < a.rank else parameter


def by_column(parameter: Tensor) -> Tensor:
    return reshape(parameter, ()) if is_single(parameter) else parameter


def integer_matmul(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    """`(a - a_zero) @ (b - b_zero)`, with a zero point for all, or for each row or column."""
    a_zero, b_zero = a_zero and by_row(a_zero, a), b_zero and by_column(b_zero)
    left, right = centre(a, a_zero), centre(b, b_zero)
    return _by_words(a, b, a_zero, b_zero) if _suits_words(a, b) else matmul(left, right)


def _suits_words(a: Tensor, b: Tensor) -> bool:
    if not target().tuning.packed_dot:
        return False
    if "packed_4x8_integer_dot_product" not in target().features or target().threads < _THREADS:
        return False
    if not (a.dtype.bits == b.dtype.bits == 8 and a.rank >= 2 and b.rank == 2):
        return False
    return divides(16, b.shape[0]) == divides(4, b.shape[1]) == less(0, b.size) == 1


def _by_words(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    (k, n), outer = b.shape, a.shape[:-1]
    require(equal(a.shape[-1], k), f"the inner sizes {a.shape[-1]} and {k} differ")
    rows = columns = None
    if a_zero is not None and not is_zero(a_zero):
        rows = reshape(broadcast_to(a_zero, (*outer, 1)), (product(outer),))
    if b_zero is not None and not is_zero(b_zero):
        columns = reshape(broadcast_to(b_zero, (1, n)), (n,))
    return compute(ByteMatMul(a, b, rows, columns))


def byte_matmul_kernel(op: ByteMatMul) -> Tensor:
    a, b = op.a, op.b
    m, (k, n) = product(a.shape[:-1]), b.shape
    interleaved = repack(reshape(b, (k // 4, 4, n)), (0, 2, 1))
    y = Output((m, n), dtypes.INT32)
    params: dict[str, Any] = {
        "a": vector(reinterpret(a, dtypes.UINT32, (m, k // 4))),
        "b": vector(reinterpret(interleaved, dtypes.UINT32, (k // 4, n))),
        "a_zero": op.a_zero,
        "b_zero": op.b_zero and vector(op.b_zero),
        "a_unsigned": not a.dtype.is_signed,
        "b_unsigned": not b.dtype.is_signed,
        "y": y.target(lanes=4),
        "m": u32(m),
        "n": u32(n),
    }

    def variant(across: int, team: int, when: Size) -> Pass:
        groups = ceil_div(n, across * 4) * ceil_div(m, _THREADS // (across * team) * 4)
        layout = {"across": across, "team": team}
        return Pass(
            "quant/matmul_bytes.wgsl", groups, _THREADS, params | layout, when, True, 2 * m * n * k
        )

    team = 32 if less_equal(1024, k) == 1 else 8
    few = less(ceil_div(m, 4) * n // 4, target().tuning.busy_threads // 2) * less_equal(64, k)
    return launch(y, variant(4 if team == 32 else 8, team, few), variant(8, 1, 1 - few))
