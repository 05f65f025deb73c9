"""A name that is defined twice, as graph editors leave it, is harmless if its values are one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

from onnxide import dtypes
from onnxide.errors import ModelError
from onnxide.onnx_io import ir


class Repeat(NamedTuple):
    name: str
    first: ir.Constant
    second: ir.Constant


def compare(repeats: Iterable[Repeat], weights: Mapping[int, memoryview]) -> list[list[int | str]]:
    """Raise if two values differ. Gives those that need weights whose bytes are not at hand.

    Each of them is the error, then for both values a SHA-256 or the id of a weight.
    """
    left: list[list[int | str]] = []
    for name, *values in repeats:
        message = f"the value {name!r} is defined twice, with different values"
        kinds = {(_type(value), tuple(value.shape)) for value in values}
        first, second = (_digest(value, weights) for value in values)
        if len(kinds) == 1 and int in (type(first), type(second)):
            left.append([message, first, second])
        elif len(kinds) > 1 or first != second:
            raise ModelError(message)
    return left


def _type(value: ir.Constant) -> dtypes.DType:
    return value.dtype if isinstance(value, ir.WeightInfo) else dtypes.from_numpy(value.dtype)


def _digest(value: ir.Constant, weights: Mapping[int, memoryview]) -> int | str:
    if isinstance(value, ir.WeightInfo):
        return sha256(weights[value.id]).hexdigest() if value.id in weights else value.id
    return (
        sha256(dtypes.pack(value).data).hexdigest() if _type(value).bits else repr(value.tolist())
    )
