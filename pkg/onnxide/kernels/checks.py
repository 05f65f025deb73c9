"""Checks on inputs and attributes that many operators share."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from onnxide import dtypes
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.elementwise import cast
from onnxide.ir.guards import require, same_shape
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size
from onnxide.ir.views import reshape


def widened(x: Tensor) -> Tensor:
    """A float as float32, unless it is a double."""
    require(x.dtype.is_float, f"expected a floating-point tensor, got {x}")
    return x if x.dtype is dtypes.FLOAT64 else cast(x, dtypes.FLOAT32)


def require_float32(*tensors: Tensor | None) -> None:
    """Raise unless shaders see each of these as `f32`, as they do every float but float64."""
    for x in tensors:
        if x is not None and not x.dtype.is_float:
            raise ModelError(f"expected a floating-point tensor, got {x}")
        if x is not None and x.dtype.kind != "f32":
            raise UnsupportedError(f"the GPU computes this in float32, and cannot take {x.dtype}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    require(value in choices, f"{name} is {value!r}, not one of {', '.join(choices)}")


def shaped(name: str, x: Tensor, shape: Sequence[Size]) -> Tensor:
    """`x`, which must have `shape`, with its free sizes spelled as `shape` spells them."""
    if not same_shape(x.shape, shape):
        raise ModelError(f"{name} has shape {list(x.shape)}, not {list(shape)}")
    return reshape(x, shape)
