"""Lazy element-wise arithmetic, with broadcasting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from onnxide import dtypes
from onnxide.dtypes import DType
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.folding import fold, fold_cast
from onnxide.ir.functions import check_call
from onnxide.ir.nodes import Elementwise, Tensor, intern, literal, under_views, unwrap
from onnxide.ir.symbolic import Expr, Size
from onnxide.ir.views import (
    broadcast_shape,
    broadcast_to,
    inverse,
    memory_order,
    permute,
    reshape,
)

Operand: TypeAlias = Tensor | float | Expr

_PREDICATES = {"equal", "less", "less_equal", "greater", "greater_equal", "is_nan", "is_inf"}
_CHEAP = _PREDICATES | {"add", "sub", "mul", "neg", "abs", "min", "max", "relu", "where"}
_CHEAP |= {"and", "or", "xor", "not", "prelu"}
COSTLY = 4


def scalar(value: float | Expr, dtype: DType) -> Tensor:
    """A number to combine with tensors of `dtype`. Narrow floats keep float32's precision."""
    return literal(value, dtypes.FLOAT32 if dtype.kind == "f32" else dtype)


def apply(name: str, *operands: Operand, dtype: DType | None = None) -> Tensor:
    """The library's `<name>_<kind>` on each element, for the kind of the first operand.

    A plain number takes the type of the first tensor, and so does the result unless it is a
    comparison or `dtype` says otherwise.
    """
    tensors = [x for x in operands if isinstance(x, Tensor)]
    lead = tensors[0].dtype
    if len(tensors) < len(operands):
        tensors = [x if isinstance(x, Tensor) else scalar(x, lead) for x in operands]
    if dtype is None:
        dtype = dtypes.BOOL if name in _PREDICATES else lead
    function = f"{name}_{tensors[0].dtype.kind}"
    shape = broadcast_shape(*[x.shape for x in tensors])
    folded = fold(name, tensors, dtype)
    if folded is not None:
        return folded
    check_call(function, [x.dtype for x in tensors])
    cost = 1 if name in _CHEAP else COSTLY
    return call(function, dtype, [broadcast_to(x, shape) for x in tensors], cost)


def call(function: str, dtype: DType, operands: Sequence[Tensor], cost: int = 1) -> Tensor:
    """A library function, by its full name, on operands that have one shape.

    The work is done in the memory order of a transposed operand. So a transpose sinks through
    element-wise nodes, and a chain of convolutions stays channels-last from end to end.
    """
    order = None
    for x in operands:
        if not x.constant and (order := memory_order(x)):
            break
    arranged = tuple([permute(x, order) for x in operands] if order else operands)
    result = intern((function, dtype, arranged), Elementwise, function, dtype, arranged, cost)
    return permute(result, inverse(order)) if order else result


def cast(x: Tensor, dtype: DType) -> Tensor:
    """Convert as C does, rounding to the nearest value that `dtype` holds."""
    if x.dtype is dtype:
        return x
    folded = fold_cast(x, dtype)
    if folded is not None:
        return folded
    if not x.dtype.kind or not dtype.kind:
        raise UnsupportedError(f"the GPU cannot cast {x.dtype} to {dtype}")
    source = unwrap(x)
    if (
        isinstance(source, Elementwise)
        and source.function == "f32_to_f64"
        and dtype is dtypes.FLOAT32
    ):
        return cast(reshape(source.operands[0], x.shape), dtype)
    is_image = x.dtype.is_float and x.rank > 2 and not (x.constant or x.operands)
    if x.dtype.kind != dtype.kind:
        wide = dtypes.FLOAT32 if dtype.kind == "f32" else dtype
        x = call(f"{x.dtype.kind}_to_{dtype.kind}", wide, [x])
    # Rounding takes a dozen instructions: too many to repeat in each window over a model's input.
    cost = int(dtype.bits < 32) * (4 if is_image and dtype.is_float else 1)
    return x if x.dtype is dtype else call(CONVERT, dtype, [x], cost)


CONVERT = "convert"
"""Not in the library: a change of type within a kind, which only rounds or wraps."""
RETYPE = "retype"
"""Not in the library: a change of type within a kind that rounds only if it is stored."""


def retype(x: Tensor, dtype: DType) -> Tensor:
    """Give a float32 result the narrow float type of its operator, without rounding it early."""
    if x.dtype is dtype or x.dtype.kind != "f32" or dtype.kind != "f32":
        return cast(x, dtype)
    return call(RETYPE, dtype, [x], cost=0)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    if condition.dtype is not dtypes.BOOL:
        raise ModelError(f"the condition is {condition.dtype}, not bool")
    return apply("where", a, b, condition)


def full(shape: Sequence[Size], value: float | Expr, dtype: DType) -> Tensor:
    return broadcast_to(literal(value, dtype), shape)


def opaque(x: Tensor) -> Tensor:
    """`x`, through an operation on bits with a zero that a shader compiler does not know."""
    return call("opaque_f32", x.dtype, [x, full(x.shape, 0, dtypes.UINT32)], cost=0)


def scalar_value(x: Tensor) -> float | None:
    """The one number that a constant repeats, if it is such a constant."""
    x = under_views(x)
    if x.host is None or x.host.size != 1 or x.host.dtype.kind not in "biuf":
        return None
    return float(x.host.flat[0])
