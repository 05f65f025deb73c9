"""Matrix products."""

from __future__ import annotations

from onnxide.ir.elementwise import apply
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.views import broadcast_to, move_axis, permute
from onnxide.kernels.matmul.product import matmul
from onnxide.ops.registry import op


@op()
def MatMul(a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b)


@op(since=7)
def Gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    opset: int = 13,
) -> Tensor:
    require(b.rank == 2 and (a.rank == 2 or opset >= 29), "A and B must be matrices")
    y = _scaled(
        matmul(
            move_axis(a, -1, -2) if transA and a.rank > 1 else a,
            permute(b, (1, 0)) if transB else b,
        ),
        alpha,
    )
    if c is None or beta == 0:
        return y
    return apply("add", y, broadcast_to(_scaled(c, beta), y.shape))


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else apply("mul", x, factor)


@op(domain="com.microsoft")
def FusedMatMul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, batch: int, transposed: int) -> Tensor:
        x = move_axis(x, 0, -2) if batch else x
        return move_axis(x, -1, -2) if transposed and x.rank > 1 else x

    y = MatMul(arranged(a, transBatchA, transA), arranged(b, transBatchB, transB))
    return _scaled(y, alpha)
