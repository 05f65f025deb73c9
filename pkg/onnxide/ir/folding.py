"""Element-wise functions on the host, for constants and for short arrays of sizes.

The executor computes sizes in doubles. An integer stays an expression only while those are exact
and its type does not wrap: its bounds prove that, or a guard checks it. Otherwise the GPU
computes it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array, DType
from onnxide.ir import symbolic
from onnxide.ir.guards import decide
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Expr, Real, Size, compare, real, select, whole
from onnxide.ir.views import FOLD_LIMIT

_ROOM = 2**51
"""Below this, the sums and differences that an operation takes on its way are exact too."""
_SHORT = 256
"""Arithmetic that overflows even at sizes below this is a hash, not a shape."""


class _Inexact(Exception):
    """An expression cannot hold this item."""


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


def _real_extreme(a: Real, b: Real, b_wins: Size) -> Real:
    return real("select", symbolic.any_of(b_wins, 1 - compare("same", b, b)), b, a)


def _at_most(a: Real, b: Real) -> Size:
    return symbolic.any_of(compare("below", a, b), compare("same", a, b))


def _real_abs(a: Real) -> Real:
    return real("select", compare("below", a, 0.0), real("mul", a, -1.0), real("add", a, 0.0))


def _half_power(a: Real) -> Real:
    return real(
        "select", compare("same", a, -math.inf), math.inf, real("sqrt", real("add", a, 0.0))
    )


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
    "tan": _in_double(np.tan),
    "atan": _in_double(np.arctan),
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
    "sub": lambda a, b: a if b == 0 else real("add", a, real("mul", b, -1.0)),
    "mul": lambda a, b: real("mul", a, b),
    "div": lambda a, b: real("quotient", a, b),
    "reciprocal": lambda a: real("quotient", 1.0, a),
    "sqrt": lambda a: real("sqrt", a),
    "half_power": _half_power,
    "neg": lambda a: real("mul", a, -1.0),
    "abs": _real_abs,
    "min": lambda a, b: _real_extreme(a, b, compare("below", b, a)),
    "max": lambda a, b: _real_extreme(a, b, compare("below", a, b)),
    "relu": lambda a: real("select", compare("below", a, 0.0), 0.0, a),
    "less": lambda a, b: compare("below", a, b),
    "less_equal": _at_most,
    "greater": lambda a, b: compare("below", b, a),
    "greater_equal": lambda a, b: _at_most(b, a),
    "equal": lambda a, b: compare("same", a, b),
    "is_nan": lambda a: 1 - compare("same", a, a),
    "is_inf": lambda a: compare("same", _real_abs(a), math.inf),
    "where": lambda a, b, condition: real("select", condition, a, b),
    "floor": lambda a: real("down", a),
    "ceil": lambda a: real("up", a),
    "round": lambda a: real("nearest", a),
}


def _rounded(value: Any, dtype: DType) -> Any:
    return real("round32", value) if dtype is dtypes.FLOAT32 else value


def _checked(item: Size, dtype: DType) -> Size:
    """`item` as `dtype` holds it."""
    half = 2 ** (dtype.bits - 1)
    if not isinstance(item, Expr):
        return int((item + half) % (2 * half) - half)
    reach, room = symbolic.magnitude(item), min(half, _ROOM)
    if symbolic.bounds(reach)[1] < room:
        return item
    hashed = any(abs(factor) * _SHORT >= room for factor in symbolic.coefficients(item))
    if hashed or not decide(symbolic.less(reach, room)):
        raise _Inexact
    return item


def _operand(item: Size) -> Size:
    """Extents are small, but a number that was read from data can be any."""
    return _checked(item, dtypes.INT64) if isinstance(item, Expr) and item.from_data else item


def _whole_item(name: str, dtype: DType, *items: Size) -> Size:
    sizes = [item for item in map(_operand, items) if isinstance(item, Expr)]
    huge = [item for item in items if not isinstance(item, Expr) and abs(item) >= _ROOM]
    if sizes and huge:
        # Such a constant stands for "no bound". No expression may hold it, but a result may be it.
        if name == "where":
            return items[0] if decide(items[2]) else items[1]
        if name in ("min", "max"):
            return huge[0] if (huge[0] > 0) == (name == "max") else sizes[0]
        if dtype is not dtypes.BOOL:
            raise _Inexact
        items = tuple(0 if isinstance(item, Expr) else item for item in items)
    result: Size = _WHOLE[name](*items)
    grows = name in ("add", "sub", "mul", "neg", "abs", "div", "fmod", "mod")
    return _checked(result, dtype) if grows else result


def _real_item(name: str, dtype: DType, *items: Real) -> Real:
    if any(item == 0 and math.copysign(1, item) < 0 for item in items if isinstance(item, float)):
        raise _Inexact  # A plan's JSON has no negative zero.
    result: Real = _rounded(_REAL[name](*items), dtype)
    return result


def _each(function: Callable[..., Any], arrays: Sequence[Array], dtype: DType) -> Tensor | None:
    try:
        with np.errstate(all="ignore"):
            items = np.frompyfunc(function, len(arrays), 1)(*[x.astype(object) for x in arrays])
    except _Inexact:
        return None
    return literal(np.asarray(items, object), dtype)


def _truncate(array: Array, dtype: DType) -> Array:
    """Floats to integers by the rules of templates/lib, where NumPy's depend on the platform."""
    width = max(dtype.bits, 32)
    least, most = -(2 ** (width - 1)), 2 ** (width - dtype.is_signed) - 1
    values = np.nan_to_num(array.astype(np.float64))
    if np.all(np.abs(values) < 2**31):
        return values.astype(np.int64).astype(dtype.numpy)
    items = [min(max(int(value), least), most) % 2**64 for value in values.flat]
    return np.array(items, np.uint64).astype(dtype.numpy).reshape(array.shape)


def _takes(name: str, dtype: DType) -> bool:
    """Whether the function means anything for the type. If not, the library's check says so."""
    if dtype is dtypes.BOOL:
        return name in (*_LOGICAL, "min", "max")
    return not dtype.is_float or name not in (
        "and",
        "or",
        "xor",
        "not",
        "shift_left",
        "shift_right",
    )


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
        if name not in _NUMERIC or not _takes(name, operands[0].dtype):
            return None
        with np.errstate(all="ignore"):
            return literal(_NUMERIC[name](*arrays), dtype)
    source = operands[0].dtype
    if source in (dtypes.FLOAT32, dtypes.FLOAT64) and name in _REAL:
        return _each(partial(_real_item, name, dtype), arrays, dtype)
    if source in (dtypes.INT32, dtypes.INT64) and name in _WHOLE:
        return _each(partial(_whole_item, name, dtype), arrays, dtype)
    if source is dtypes.BOOL and name in _LOGICAL:
        return _each(_LOGICAL[name], arrays, dtype)
    return None


def fold_cast(x: Tensor, dtype: DType) -> Tensor | None:
    if x.host is None or not (x.dtype.native and x.dtype.kind and dtype.native and dtype.kind):
        return None
    if x.host.dtype != object:
        return literal(_cast_fixed(x.host, dtype), dtype)
    if dtype not in (dtypes.FLOAT32, dtypes.FLOAT64, dtypes.INT32, dtypes.INT64, dtypes.BOOL):
        return None

    def convert(item: Any) -> Any:
        if not isinstance(item, Expr):
            return _cast_fixed(np.array(item, x.dtype.numpy), dtype).item()
        if dtype is dtypes.BOOL:
            return 1 - (compare("same", item, 0.0) if x.dtype.is_float else symbolic.equal(item, 0))
        if dtype.is_float:
            return _rounded(item if x.dtype.is_float else real("real", _operand(item)), dtype)
        if not x.dtype.is_float:
            narrows = dtype.bits < x.dtype.bits or not x.dtype.is_signed
            return _checked(item, dtype) if narrows else item
        if not decide(compare("below", _real_abs(item), float(min(2 ** (dtype.bits - 1), _ROOM)))):
            raise _Inexact
        return whole("trunc", item)

    return _each(convert, [x.host], dtype)


def _cast_fixed(array: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        if array.dtype.kind == "f" and dtype.is_integer:
            return _truncate(array, dtype)
        return array.astype(dtype.numpy)
