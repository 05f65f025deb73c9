"""Element-wise functions on the host, for constants and for short arrays of sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array, DType
from onnxide.ir import symbolic
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import MAX_EXACT, Expr, Real, Size, real, select, whole
from onnxide.ir.views import FOLD_LIMIT


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _truncating_divide(a: Size, b: Size) -> Size:
    negative = 1 - symbolic.equal(symbolic.less(a, 0), symbolic.less(b, 0))
    return select(negative, -(-a // b), a // b)


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's narrower forms differ between platforms in their last digits."""
    return lambda *arrays: function(*(array.astype(np.float64) for array in arrays))


def _power(a: Array, b: Array) -> Any:
    if a.dtype.kind == "f":
        return _in_double(np.power)(a, b)
    # NumPy refuses negative exponents, which truncate to zero unless the base is 1 or -1.
    return np.where(b < 0, np.power(a, b % 2) * (np.abs(a) == 1), np.power(a, np.maximum(b, 0)))


def _real_less(a: Real, b: Real) -> Size:
    return symbolic.less(0, whole("ceil", real("add", b, real("mul", a, -1))))


_NUMERIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "mod": np.mod,
    "fmod": np.fmod,
    "pow": _power,
    "neg": np.negative,
    "sign": np.sign,
    "copy_sign": np.copysign,
    "relu": lambda a: np.maximum(a, 0),
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "equal": np.equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "is_nan": np.isnan,
    "is_inf": np.isinf,
    "exp": _in_double(np.exp),
    "log": _in_double(np.log),
    "sin": _in_double(np.sin),
    "cos": _in_double(np.cos),
    "tanh": _in_double(np.tanh),
    "sqrt": np.sqrt,
    "half_power": lambda a: np.where(np.isinf(a), np.inf, np.abs(np.sqrt(a))),
    "round": np.rint,
    "reciprocal": np.reciprocal,
    "floor": np.floor,
    "ceil": np.ceil,
    "where": lambda a, b, condition: np.where(condition, a, b),
}

_WHOLE: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": _truncating_divide,
    "mod": lambda a, b: a % b,
    "fmod": lambda a, b: a - _truncating_divide(a, b) * b,
    "neg": lambda a: -a,
    "sign": lambda a: symbolic.clamp(a, -1, 1),
    "relu": lambda a: symbolic.maximum(a, 0),
    "abs": lambda a: symbolic.maximum(a, -a),
    "min": symbolic.minimum,
    "max": symbolic.maximum,
    "equal": symbolic.equal,
    "less": symbolic.less,
    "less_equal": symbolic.less_equal,
    "greater": lambda a, b: symbolic.less(b, a),
    "greater_equal": lambda a, b: symbolic.less_equal(b, a),
    "where": lambda a, b, condition: select(condition, a, b),
}

_LOGICAL: dict[str, Callable[..., Any]] = {
    "and": symbolic.all_of,
    "or": symbolic.any_of,
    "xor": lambda a, b: 1 - symbolic.equal(a, b),
    "not": lambda a: 1 - a,
    "where": _WHOLE["where"],
    "equal": symbolic.equal,
}

_REAL: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: real("add", a, b),
    "sub": lambda a, b: real("add", a, real("mul", b, -1)),
    "mul": lambda a, b: real("mul", a, b),
    "div": lambda a, b: real("quotient", a, b),
    "reciprocal": lambda a: real("quotient", 1, a),
    "sqrt": lambda a: real("sqrt", a),
    "half_power": lambda a: real("sqrt", a),
    "neg": lambda a: real("mul", a, -1),
    "abs": lambda a: real("max", a, real("mul", a, -1)),
    "min": lambda a, b: real("min", a, b),
    "max": lambda a, b: real("max", a, b),
    "relu": lambda a: real("max", a, 0),
    "less": _real_less,
    "less_equal": lambda a, b: 1 - _real_less(b, a),
    "greater": lambda a, b: _real_less(b, a),
    "greater_equal": lambda a, b: 1 - _real_less(a, b),
    "equal": lambda a, b: 1 - symbolic.any_of(_real_less(a, b), _real_less(b, a)),
    "where": lambda a, b, condition: real("select", condition, a, b),
    "floor": lambda a: whole("floor", a),
    "ceil": lambda a: whole("ceil", a),
}


def _rounded(value: Any, dtype: DType) -> Any:
    return real("round32", value) if dtype is dtypes.FLOAT32 else value


def _fits_an_expression(name: str, item: Real) -> bool:
    """The executor computes in finite doubles, in which a larger integer can only be a bound."""
    if isinstance(item, int):
        return abs(item) <= MAX_EXACT or name not in ("add", "sub", "mul", "div", "mod", "fmod")
    return isinstance(item, Expr) or math.isfinite(item)


def _truncate(array: Array, dtype: DType) -> Array:
    """Floats to integers by the rules of templates/lib, where NumPy's depend on the platform."""
    width = max(dtype.bits, 32)
    least, most = -(2 ** (width - 1)), 2 ** (width - dtype.is_signed) - 1
    values = np.nan_to_num(array.astype(np.float64))
    if np.all(np.abs(values) < 2**31):
        return values.astype(np.int64).astype(dtype.numpy)
    items = [min(max(int(value), least), most) % 2**64 for value in values.flat]
    return np.array(items, np.uint64).astype(dtype.numpy).reshape(array.shape)


def fold(name: str, operands: Sequence[Tensor], dtype: DType) -> Tensor | None:
    """The result of a library function on host tensors, or `None` to leave it to the GPU."""
    arrays = []
    for x in operands:
        if x.host is None or not (x.dtype.native and x.dtype.kind):
            return None
        arrays.append(x.host)
    if math.prod(np.broadcast_shapes(*(array.shape for array in arrays))) > FOLD_LIMIT:
        return None
    if all(array.dtype != object for array in arrays):
        if name not in _NUMERIC:
            return None
        with np.errstate(all="ignore"):
            return literal(_NUMERIC[name](*arrays), dtype)
    source = operands[0].dtype
    if source in (dtypes.FLOAT32, dtypes.FLOAT64):
        function = _REAL.get(name)
    elif source is dtypes.BOOL:
        function = _LOGICAL.get(name)
    else:
        function = _WHOLE.get(name) if source in (dtypes.INT32, dtypes.INT64) else None
    arrays = [array.astype(object) for array in arrays]
    items = (item for array in arrays for item in array.flat)
    if function is None or not all(_fits_an_expression(name, item) for item in items):
        return None
    each = np.frompyfunc(lambda *items: _rounded(function(*items), dtype), len(arrays), 1)
    return literal(each(*arrays), dtype)


def fold_cast(x: Tensor, dtype: DType) -> Tensor | None:
    if x.host is None or not (x.dtype.native and x.dtype.kind and dtype.native and dtype.kind):
        return None
    if x.host.dtype != object:
        with np.errstate(all="ignore"):
            if x.dtype.is_float and dtype.is_integer:
                return literal(_truncate(x.host, dtype), dtype)
            return literal(x.host.astype(dtype.numpy), dtype)
    if dtype not in (dtypes.FLOAT32, dtypes.FLOAT64, dtypes.INT32, dtypes.INT64, dtypes.BOOL):
        return None
    if dtype is dtypes.BOOL and x.dtype.is_float:
        return None

    def convert(item: Expr | int) -> Any:
        if dtype is dtypes.BOOL:
            return 1 - symbolic.equal(item, 0)
        if dtype.is_float:
            return _rounded(item, dtype)
        return whole("trunc", item) if x.dtype.is_float else item

    return literal(np.frompyfunc(convert, 1, 1)(x.host), dtype)
