"""Element-wise functions on the host, for constants and for short arrays of sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.compiler import sizes
from onnxide.compiler.sizes import Expr, Size, real, select, whole
from onnxide.compiler.tensor import Tensor, literal
from onnxide.compiler.views import FOLD_LIMIT
from onnxide.dtypes import Array, DType


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _truncating_divide(a: Size, b: Size) -> Size:
    negative = 1 - sizes.equal(sizes.less(a, 0), sizes.less(b, 0))
    return select(negative, -(-a // b), a // b)


_NUMERIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "mod": np.mod,
    "fmod": np.fmod,
    "neg": np.negative,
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
    "sqrt": np.sqrt,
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
    "neg": lambda a: -a,
    "abs": lambda a: sizes.maximum(a, -a),
    "min": sizes.minimum,
    "max": sizes.maximum,
    "equal": sizes.equal,
    "less": sizes.less,
    "less_equal": sizes.less_equal,
    "greater": lambda a, b: sizes.less(b, a),
    "greater_equal": lambda a, b: sizes.less_equal(b, a),
    "where": lambda a, b, condition: select(condition, a, b),
}

_LOGICAL: dict[str, Callable[..., Any]] = {
    "and": sizes.all_of,
    "or": sizes.any_of,
    "not": lambda a: 1 - a,
    "equal": sizes.equal,
}

_REAL: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: real("add", a, b),
    "sub": lambda a, b: real("add", a, real("mul", b, -1)),
    "mul": lambda a, b: real("mul", a, b),
    "div": lambda a, b: real("quotient", a, b),
    "reciprocal": lambda a: real("quotient", 1, a),
    "sqrt": lambda a: real("sqrt", a),
    "floor": lambda a: whole("floor", a),
    "ceil": lambda a: whole("ceil", a),
}


def _rounded(value: Any, dtype: DType) -> Any:
    return real("round32", value) if dtype is dtypes.FLOAT32 else value


def fold(name: str, operands: Sequence[Tensor], dtype: DType) -> Tensor | None:
    """The result of a library function on host tensors, or `None` to leave it to the GPU."""
    arrays = [x.host for x in operands if x.host is not None and x.dtype.native and x.dtype.kind]
    if len(arrays) < len(operands):
        return None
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
    if function is None:
        return None
    each = np.frompyfunc(lambda *items: _rounded(function(*items), dtype), len(arrays), 1)
    return literal(each(*(array.astype(object) for array in arrays)), dtype)


def fold_cast(x: Tensor, dtype: DType) -> Tensor | None:
    if x.host is None or not (x.dtype.native and x.dtype.kind and dtype.native and dtype.kind):
        return None
    if x.host.dtype != object:
        with np.errstate(all="ignore"):
            return literal(x.host.astype(dtype.numpy), dtype)
    if dtype not in (dtypes.FLOAT32, dtypes.FLOAT64, dtypes.INT32, dtypes.INT64, dtypes.BOOL):
        return None
    if dtype is dtypes.BOOL and x.dtype.is_float:
        return None

    def convert(item: Expr | int) -> Any:
        if dtype is dtypes.BOOL:
            return 1 - sizes.equal(item, 0)
        if dtype.is_float:
            return _rounded(item, dtype)
        return whole("trunc", item) if x.dtype.is_float else item

    return literal(np.frompyfunc(convert, 1, 1)(x.host), dtype)
