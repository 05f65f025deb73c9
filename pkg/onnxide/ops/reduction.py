"""Reductions and softmax."""

from __future__ import annotations

from onnxide.compiler.elementwise import retype
from onnxide.compiler.registry import HostInts, op
from onnxide.compiler.tensor import Tensor
from onnxide.kernels.rows import mean, reduce, softmax


@op()
def ReduceMean(x: Tensor, axes: HostInts | None = None, *, keepdims: int = 1) -> Tensor:
    return mean(x, axes or range(x.rank), keepdims=bool(keepdims))


@op()
def ReduceSum(x: Tensor, axes: HostInts | None = None, *, keepdims: int = 1) -> Tensor:
    return retype(reduce(x, axes or range(x.rank), "add", keepdims=bool(keepdims)), x.dtype)


@op()
def Softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return softmax(x, axis)
