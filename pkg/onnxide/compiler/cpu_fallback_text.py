"""Operators on text, as onnxruntime has them. Cast goes by C's printf, strtod and strtoll."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxide.dtypes import Array, DType
from onnxide.errors import InputError, ModelError, UnsupportedError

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


def _each_letter(change: Callable[[str], str]) -> Callable[[str], str]:
    """C changes the case of one letter at a time, and never makes two of it."""
    return lambda text: "".join(y if len(y := change(x)) == 1 else x for x in text)


_CASES = {"NONE": str, "LOWER": _each_letter(str.lower), "UPPER": _each_letter(str.upper)}


def StringNormalizer(
    x: Array,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    stopwords: Sequence[str] = (),
    locale: str = "",
) -> Array:
    if x.shape[:-1] not in ((), (1,)) or not x.ndim:
        raise ModelError("the input must be one row of texts")
    fold, change = _CASES["NONE" if is_case_sensitive else "LOWER"], _CASES[case_change_action]
    stops = set(map(fold, stopwords))
    kept = [change(text) for text in x.ravel().tolist() if fold(text) not in stops]
    return np.array(kept or [""], object).reshape(*x.shape[:-1], -1)


def _regex(pattern: str, *, longest: bool = False) -> re.Pattern[str]:
    """A pattern for RE2, whose classes such as \\w hold only ASCII."""
    if re.search(r"\[:\^?\w+:\]", pattern):
        raise UnsupportedError(f"the pattern {pattern!r} has a POSIX class; spell its ranges out")
    if longest and re.search(r"\||[*+?}]\?", re.sub(r"\\.|\[(\\.|[^]])*\]", "x", pattern)):
        raise UnsupportedError(f"the longest match of {pattern!r} cannot be found on the CPU")
    return re.compile(pattern, re.ASCII)


def RegexFullMatch(x: Array, *, pattern: str) -> Array:
    matches = map(_regex(pattern).fullmatch, x.ravel().tolist())
    return np.array([match is not None for match in matches], bool).reshape(x.shape)


def _between(separator: re.Pattern[str], text: str) -> list[str]:
    edges = [0, *(edge for match in separator.finditer(text) for edge in match.span()), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2])]


def Tokenizer(
    x: Array,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str = "",
) -> Array:
    def tokens(text: str) -> list[str]:
        if [*separators] == [""] or (not separators and tokenexp == "."):
            return list(text)
        found = [text] if separators else [match[0] for match in patterns[0].finditer(text)]
        for separator in patterns if separators else ():
            found = [part for each in found for part in _between(separator, each)]
        return [token for token in found if len(token) >= mincharnum]

    patterns = [_regex(pattern, longest=True) for pattern in separators or [tokenexp]]
    rows = [tokens(text) for text in x.ravel().tolist()]
    if mark and any(rows):
        rows = [["\x02", *row, "\x03"] for row in rows]
    width = max(map(len, rows), default=0)
    padded = [row + [pad_value] * (width - len(row)) for row in rows]
    return np.array(padded, object).reshape(*x.shape, width)


OPERATORS: dict[tuple[str, str], Callable[..., Array]] = {
    ("", "StringNormalizer"): StringNormalizer,
    ("", "RegexFullMatch"): RegexFullMatch,
    ("com.microsoft", "Tokenizer"): Tokenizer,
}
