"""Changes of element type."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.dtypes import DType
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.elementwise import apply, call, cast, where
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.views import reinterpret
from onnxide.ops.registry import op


def _zero_outside_range(x: Tensor, dtype: DType) -> Tensor:
    """ONNX leaves such a cast undefined. This is what `ml_dtypes`, and so its reference, does."""
    least = -(2 ** (dtype.bits - 1)) if dtype.is_signed else 0
    inside = apply("and", apply("greater", x, least - 1), apply("less", x, least + 2**dtype.bits))
    return where(inside, x, 0)


def _convert(x: Tensor, dtype: DType, saturate: int, round_mode: str) -> Tensor:
    if x.dtype.is_float and dtype.is_integer and dtype.bits < 8:
        x = _zero_outside_range(x, dtype)
    if x.dtype is dtype or not dtype.name.startswith("float8"):
        return cast(x, dtype)
    x = cast(x, dtypes.FLOAT32)
    if dtype is dtypes.FLOAT8_E8M0FNU:
        if round_mode not in ("up", "down", "nearest"):
            raise ModelError(f"round_mode must be up, down or nearest, not {round_mode!r}")
        x = apply(f"power_of_two_{round_mode}", x)
    if saturate:
        x = call(f"saturate_{dtype.name}", dtypes.FLOAT32, [x])
    return cast(x, dtype)


@op(since=6)
def Cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _convert(x, dtypes.from_onnx(to), saturate, round_mode)


@op(since=15)
def CastLike(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _convert(x, like.dtype, saturate, round_mode)


@op(since=26)
def BitCast(x: Tensor, *, to: int) -> Tensor:
    dtype = dtypes.from_onnx(to)
    if x.dtype.bits != dtype.bits or not dtype.bits:
        raise ModelError(f"{x.dtype} and {dtype} do not have the same width")
    if not x.dtype.kind or not dtype.kind:
        raise UnsupportedError("complex tensors cannot be held on the GPU")
    if x.host is not None and x.host.dtype != object and dtype.native:
        return literal(x.host.view(dtype.numpy), dtype)
    return reinterpret(x, dtype, x.shape)
