"""Elimination of square matrices."""

from __future__ import annotations

from onnxide.codegen.dispatch import Output, launch, once
from onnxide.ir.functions import check_call
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import equal, product
from onnxide.ir.views import reshape
from onnxide.kernels.checks import widened
from onnxide.kernels.reduce.rounds import in_rounds
from onnxide.kernels.reduce.rows import rows_pass, team_size
from onnxide.ops.registry import op


def _eliminate(template: str, x: Tensor, *, inverts: bool) -> Tensor:
    require(x.rank >= 2 and equal(x.shape[-2], x.shape[-1]), "the matrices must be square")
    wide = widened(x).dtype
    check_call(f"div_{wide.kind}", [wide] * 2)
    count, n = product(x.shape[:-2]), x.shape[-1]
    y = Output((count, n, n) if inverts else (count,), x.dtype)
    work = Output((count, n, 2 * n if inverts else n), wide, fuse=False)
    team = team_size(count, n * n, strided=False)
    matrices = once(reshape(x, (count, n, n)))
    step = rows_pass(template, count, team, strided=False, x=matrices, a=work, y=y)
    cell_work = 32 if wide.bits == 32 else 1024
    result = launch(y, in_rounds(step, n, cell_work * n * work.shape[2], count))
    return reshape(result, x.shape if inverts else x.shape[:-2])


@op()
def Det(x: Tensor) -> Tensor:
    return _eliminate("reduce/determinant.wgsl", x, inverts=False)


@op(domain="com.microsoft")
def Inverse(x: Tensor) -> Tensor:
    return _eliminate("reduce/inverse.wgsl", x, inverts=True)
