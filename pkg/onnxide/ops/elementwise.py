"""Element-wise arithmetic, comparisons and logic."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from onnxide import dtypes
from onnxide.errors import ModelError
from onnxide.ir.elementwise import apply, cast, full, retype, scalar_value, where
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import equal
from onnxide.ir.views import reshape
from onnxide.ops.registry import op

# Each operator's function in templates/lib/.
_UNARY = {
    "Abs": "abs",
    "Acos": "acos",
    "Acosh": "acosh",
    "Asin": "asin",
    "Asinh": "asinh",
    "Atan": "atan",
    "Atanh": "atanh",
    "BitwiseNot": "not",
    "Ceil": "ceil",
    "Cos": "cos",
    "Cosh": "cosh",
    "Erf": "erf",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "HardSwish": "hard_swish",
    "IsNaN": "is_nan",
    "Log": "log",
    "Log1p": "log1p",
    "Mish": "mish",
    "Neg": "neg",
    "Not": "not",
    "Reciprocal": "reciprocal",
    "Relu": "relu",
    "Round": "round",
    "Sigmoid": "sigmoid",
    "Sign": "sign",
    "Sin": "sin",
    "Sinh": "sinh",
    "Softplus": "softplus",
    "Softsign": "softsign",
    "Sqrt": "sqrt",
    "Tan": "tan",
    "Tanh": "tanh",
}
_BINARY = {
    "Add": "add",
    "And": "and",
    "BitwiseAnd": "and",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "Div": "div",
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Mul": "mul",
    "Or": "or",
    "Sub": "sub",
    "Xor": "xor",
}
_VARIADIC = {"Max": "max", "Min": "min", "Sum": "add"}


def require_one_type(first: Tensor, *others: Tensor) -> None:
    for other in others:
        if other.dtype is not first.dtype:
            raise ModelError(
                f"the operands must have one type, not {first.dtype} and {other.dtype}"
            )


def _unary(function: str, x: Tensor) -> Tensor:
    return apply(function, x)


def _binary(function: str, a: Tensor, b: Tensor) -> Tensor:
    require_one_type(a, b)
    return apply(function, a, b)


def _variadic(function: str, first: Tensor, *others: Tensor) -> Tensor:
    return reduce(partial(_binary, function), others, first)


for _table, _operator, _since in (
    (_UNARY, _unary, 1),
    (_BINARY, _binary, 7),
    (_VARIADIC, _variadic, 1),
):
    for _name, _function in _table.items():
        op(name=_name, since=_since)(partial(_operator, _function))


@op()
def Mean(first: Tensor, *others: Tensor) -> Tensor:
    require_one_type(first, *others)
    terms = [cast(x, dtypes.FLOAT32) if x.dtype.kind == "f32" else x for x in (first, *others)]
    return retype(apply("div", _variadic("add", *terms), len(terms)), first.dtype)


@op(since=10)
def Mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if fmod not in (0, 1):
        raise ModelError(f"fmod must be 0 or 1, not {fmod}")
    return _binary("fmod" if fmod else "mod", a, b)


@op(since=11)
def BitShift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    if direction not in ("LEFT", "RIGHT"):
        raise ModelError(f"the direction must be LEFT or RIGHT, not {direction!r}")
    return _binary(f"shift_{direction.lower()}", x, count)


@op(since=7)
def Pow(x: Tensor, exponent: Tensor) -> Tensor:
    single = exponent.size == 1 and exponent.rank <= x.rank
    fixed = scalar_value(exponent) if single else None
    if fixed in (1, 2, 3):
        return _variadic("mul", *[x] * int(fixed))
    if not x.dtype.is_float:
        return _power_of_integer(x, exponent)
    if fixed in (0.5, -0.5):
        root = apply("half_power", x)
        return root if fixed > 0 else apply("reciprocal", root)
    # The exponent keeps its own precision when the base is a narrow float.
    wide = dtypes.FLOAT64 if x.dtype is dtypes.FLOAT64 else dtypes.FLOAT32
    power = apply("pow", x, cast(exponent, wide))
    if exponent.dtype.is_float or (fixed is not None and abs(fixed) <= 2**24):
        return power
    # A large odd exponent turns even as a float.
    odd = cast(apply("and", exponent, 1), dtypes.BOOL)
    return where(odd, apply("copy_sign", power, x), power)


def _power_of_integer(x: Tensor, exponent: Tensor) -> Tensor:
    exact = apply("pow", x, cast(exponent, x.dtype))
    if not exponent.dtype.is_float:
        return exact
    exponent = cast(exponent, dtypes.FLOAT32)
    inexact = cast(apply("pow", cast(x, dtypes.FLOAT32), exponent), x.dtype)
    return where(apply("equal", exponent, apply("floor", exponent)), exact, inexact)


def _unless_nan(bound: Tensor, instead: float) -> Tensor:
    """In onnxruntime, a bound that is NaN clips nothing."""
    known = bound.host
    if not bound.dtype.is_float or (known is not None and known.item() == known.item()):
        return bound
    return where(apply("is_nan", bound), literal(instead, bound.dtype), bound)


@op()
def Clip(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    for function, bound, sign in (("max", min, -1), ("min", max, 1)):
        if bound is not None:
            require(equal(bound.size, 1), f"a bound must be one value, not {bound}")
            x = apply(function, x, _unless_nan(cast(reshape(bound, ()), x.dtype), sign * np.inf))
        elif x.dtype.is_float and x.dtype.native:
            # A missing bound is the largest finite number, so it still clips an infinity.
            x = apply(function, x, sign * float(np.finfo(x.dtype.numpy).max))
    return x


@op(since=10)
def IsInf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return apply("is_inf", x)
    if detect_negative or detect_positive:
        return apply("equal", x, np.inf if detect_positive else -np.inf)
    return full(x.shape, False, dtypes.BOOL)


@op(since=9)
def Where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    require_one_type(a, b)
    return where(condition, a, b)
