"""Operators on text, as onnxruntime has them. Cast goes by C's printf, strtod and strtoll."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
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


_POSIX = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": r"\d",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}
_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^]\\])*\]|.", re.DOTALL)
"""An escape, a class or a character of a pattern."""


def _ranges(found: re.Match[str]) -> str:
    if found[1] not in _POSIX:
        raise UnsupportedError(f"the CPU lacks the POSIX class {found[0]}; spell its ranges out")
    return _POSIX[found[1]]


def _regex(pattern: str) -> re.Pattern[str]:
    """A pattern for RE2, whose classes such as \\w hold only ASCII."""
    pieces = _PIECE.findall(pattern)
    spelled = (x[0] + re.sub(r"\[:(\^?\w+):\]", _ranges, x[1:]) for x in pieces)
    return re.compile("".join(spelled), re.ASCII)


def RegexFullMatch(x: Array, *, pattern: str) -> Array:
    matches = map(_regex(pattern).fullmatch, x.ravel().tolist())
    return np.array([match is not None for match in matches], bool).reshape(x.shape)


def _branches(pattern: str) -> list[re.Pattern[str]]:
    """Its alternatives, each made greedy. Python takes the first that matches, RE2 the longest."""
    branches, depth, last = [""], 0, ""
    for piece in _PIECE.findall(pattern):
        depth += (piece == "(") - (piece == ")")
        if piece == "|" and depth:
            raise UnsupportedError(f"the longest match of {pattern!r} cannot be found on the CPU")
        if piece == "|":
            branches.append("")
        elif piece != "?" or last not in ("*", "+", "?", "}"):
            branches[-1] += piece
        last = piece
    return [*map(_regex, branches)]


def _spans(branches: Sequence[re.Pattern[str]], text: str) -> Iterator[tuple[int, int]]:
    """The leftmost longest matches."""
    ahead, start = [branch.search(text) for branch in branches], 0
    while spans := [found.span() for found in ahead if found and start <= len(text)]:
        first, end = min(spans, key=lambda span: (span[0], -span[1]))
        yield first, end
        start = max(end, first + 1)
        ahead = [x.re.search(text, start) if x and x.start() < start else x for x in ahead]


def _between(separator: Sequence[re.Pattern[str]], text: str) -> list[str]:
    edges = [0, *(edge for span in _spans(separator, text) for edge in span), len(text)]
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
        found = [text] if separators else [text[a:b] for a, b in _spans(patterns[0], text)]
        for separator in patterns if separators else ():
            found = [part for each in found for part in _between(separator, each)]
        return [token for token in found if len(token) >= mincharnum]

    patterns = [_branches(pattern) for pattern in separators or [tokenexp]]
    rows = [tokens(text) for text in x.ravel().tolist()]
    if mark and any(rows):
        rows = [["\x02", *row, "\x03"] for row in rows]
    return _padded(rows, pad_value, x.shape)


def _padded(rows: list[list[str]], filler: str, shape: Sequence[int]) -> Array:
    width = max(map(len, rows), default=0)
    padded = [row + [filler] * (width - len(row)) for row in rows]
    return np.array(padded, object).reshape(*shape, width)


def StringSplit(x: Array, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Array, Array]:
    def parts(text: str) -> list[str]:
        if not (text := text if delimiter else text.strip(" ")):
            return []
        if delimiter or maxsplit == 0:
            return text.split(delimiter or " ", maxsplit)
        return re.split(" +", text, maxsplit=max(maxsplit, 0))

    rows = [parts(text) for text in x.ravel().tolist()]
    return _padded(rows, "", x.shape), np.array([*map(len, rows)], np.int64).reshape(x.shape)


def StringConcat(a: Array, b: Array) -> Array:
    return np.array(a.astype(object) + b.astype(object), object)


def MurmurHash3(x: Array, *, positive: int = 1, seed: int = 0) -> Array:
    """scikit-learn's FeatureHasher takes it of each word."""

    def turned(word: int, bits: int) -> int:
        return (word << bits | word % 2**32 >> 32 - bits) % 2**32

    def hashed(data: bytes) -> int:
        state = seed % 2**32
        for start in range(0, len(data), 4):
            word = int.from_bytes(data[start : start + 4], "little")
            state ^= turned(word * 0xCC9E2D51, 15) * 0x1B873593 % 2**32
            if start + 4 <= len(data):
                state = (turned(state, 13) * 5 + 0xE6546B64) % 2**32
        state ^= len(data)
        for bits, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            state = (state ^ state >> bits) * factor % 2**32
        return state

    if x.dtype != object:
        raise UnsupportedError(f"the CPU hashes only text, not {x.dtype}")
    hashes = np.array([hashed(text.encode()) for text in x.ravel().tolist()], np.uint32)
    return hashes.view(np.uint32 if positive else np.int32).reshape(x.shape)


OPERATORS: dict[tuple[str, str], Callable[..., Any]] = {
    ("com.microsoft", "MurmurHash3"): MurmurHash3,
    ("", "StringSplit"): StringSplit,
    ("", "StringConcat"): StringConcat,
    ("", "StringNormalizer"): StringNormalizer,
    ("", "RegexFullMatch"): RegexFullMatch,
    ("com.microsoft", "Tokenizer"): Tokenizer,
}
