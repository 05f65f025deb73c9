"""Cast to and from text, as onnxruntime has it: by the rules of C's printf, strtod and strtoll."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from onnxide.dtypes import Array, DType
from onnxide.errors import InputError

_INTEGER = re.compile(r"\s*([+-]?\d+)", re.ASCII)
_HEXADECIMAL = re.compile(r"\s*([+-]?0x[\da-f]+\.?[\da-f]*(p[+-]?\d+)?)", re.ASCII | re.IGNORECASE)
_REAL = re.compile(r"\s*([+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|nan))", re.ASCII | re.IGNORECASE)


def to_text(x: Array, dtype: DType) -> Array:
    items = x.astype(np.float64 if dtype.is_float else x.dtype).ravel().tolist()
    texts = [_spelled(item) if dtype.is_float else str(int(item)) for item in items]
    return np.array(texts, object).reshape(x.shape)


def _spelled(number: float) -> str:
    return "NaN" if math.isnan(number) else f"{number:.8g}".replace("inf", "INF")


def from_text(x: Array, dtype: DType) -> Array:
    """The number that each text starts with."""
    numbers = [_parsed(text, real=dtype.is_float) for text in x.ravel().tolist()]
    wide = np.array(numbers, np.float64 if dtype.is_float else np.uint64)
    with np.errstate(all="ignore"):
        return wide.astype(dtype.numpy).reshape(x.shape)


def _parsed(text: str, *, real: bool) -> Any:
    if real and (found := _HEXADECIMAL.match(text)):
        return float.fromhex(found[1])
    found = (_REAL if real else _INTEGER).match(text)
    if found is None or not (real or -(2**63) <= int(found[1]) < 2**64):
        raise InputError(f"the text {text[:40]!r} is not {'a number' if real else 'an integer'}")
    return float(found[1]) if real else int(found[1]) % 2**64
