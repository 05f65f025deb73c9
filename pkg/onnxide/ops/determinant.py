"""Elimination of square matrices."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, launch, once
from onnxide.errors import UnsupportedError
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import equal, product
from onnxide.ir.views import reshape
from onnxide.kernels.checks import require_float32
from onnxide.kernels.reduce.rows import rows_pass, team_size
from onnxide.ops.registry import op


@op()
def Det(x: Tensor) -> Tensor:
    require(x.rank >= 2 and equal(x.shape[-2], x.shape[-1]), "the matrices must be square")
    if x.dtype.kind != "f32":
        raise UnsupportedError(f"the GPU computes this in float32, and cannot take {x.dtype}")
    count, n = product(x.shape[:-2]), x.shape[-1]
    y = Output((count,), x.dtype)
    work = Output((count, n, n), dtypes.FLOAT32, fuse=False)
    team = team_size(count, n * n, strided=False)
    matrices = once(reshape(x, work.shape))
    step = rows_pass("reduce/determinant.wgsl", count, team, strided=False, x=matrices, a=work, y=y)
    return reshape(launch(y, step._replace(work=count * n * n * n)), x.shape[:-2])


@op(domain="com.microsoft")
def Inverse(x: Tensor) -> Tensor:
    require(x.rank >= 2 and equal(x.shape[-2], x.shape[-1]), "the matrices must be square")
    require_float32(x)
    count, n = product(x.shape[:-2]), x.shape[-1]
    y = Output((count, n, n), x.dtype)
    work = Output((count, n, 2 * n), dtypes.FLOAT32, fuse=False)
    team = team_size(count, n * n, strided=False)
    matrices = once(reshape(x, y.shape))
    step = rows_pass("reduce/inverse.wgsl", count, team, strided=False, x=matrices, a=work, y=y)
    return reshape(launch(y, step._replace(work=3 * count * n * n * n)), x.shape)
