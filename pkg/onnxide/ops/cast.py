"""Changes of element type."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.compiler.elementwise import cast
from onnxide.compiler.registry import op
from onnxide.compiler.tensor import Tensor


@op(since=6)
def Cast(x: Tensor, *, to: int) -> Tensor:
    return cast(x, dtypes.from_onnx(to))


@op(since=15)
def CastLike(x: Tensor, like: Tensor) -> Tensor:
    return cast(x, like.dtype)
