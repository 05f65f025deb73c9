"""Decode protobuf's wire format into the classes of `messages`.

Under Pyodide, protobuf is pure Python and `import onnx` takes seconds. Most models need neither,
and this also skips what onnxide never reads, such as the stack trace that torch gives each node.
"""

from __future__ import annotations

import struct
from typing import Any, TypeVar

from onnxide.errors import LimitError, LoadError
from onnxide.onnx_io import limits
from onnxide.onnx_io.messages import BYTES, ENCODED, FIELDS, FLOAT, INT, MESSAGE, TEXT

T = TypeVar("T")

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
# A subgraph lies three messages below its graph; types and tensors add a few more.
_MAX_DEPTH = 3 * limits.MAX_NESTING + 16


class MalformedError(LoadError):
    """The bytes are not a protobuf message."""


class TruncatedError(MalformedError):
    """The bytes end in the middle of a field."""


def decode(kind: type[T], data: bytes) -> T:
    """Decode a whole message. Tensor data stays a view of `data`, which may also be an mmap."""
    try:
        message: T = _message(kind, data, memoryview(data), 0, len(data), 0)
    except IndexError:
        raise TruncatedError("it ends in the middle of a number") from None
    return message


def _table(kind: type) -> dict[int, tuple[str, int, bool, Any]]:
    """Index a message's fields by tag. As in protobuf, a tag of the wrong wire type is skipped."""
    table = {}
    for number, (name, how) in FIELDS[kind].items():
        repeated = getattr(kind, name) == ()
        child, how = (how, MESSAGE) if isinstance(how, type) else (None, how)
        wire_types = {INT: [_VARINT], FLOAT: [_FIXED32], ENCODED: [_VARINT, _FIXED32, _FIXED64]}
        packs = repeated or how not in wire_types
        for wire_type in wire_types.get(how, []) + [_DELIMITED] * packs:
            table[number << 3 | wire_type] = (name, how, repeated, child)
    return table


_TABLES = {kind: _table(kind) for kind in FIELDS}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value & 0xFFFF_FFFF_FFFF_FFFF, at
    raise MalformedError(f"the number that ends at byte {at} is too long")


def _signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value


def _packed(how: int, data: bytes, at: int, end: int) -> list[Any]:
    if how == FLOAT:
        if (end - at) % 4:
            raise MalformedError(f"the list of floats at byte {at} has a ragged length")
        return list(struct.unpack_from(f"<{(end - at) // 4}f", data, at))
    values = []
    while at < end:
        value, at = _varint(data, at)
        values.append(_signed(value))
    if at > end:
        raise MalformedError(f"the list of integers that ends at byte {end} is cut short")
    return values


def _message(kind: type, data: bytes, view: memoryview, at: int, end: int, depth: int) -> Any:
    # The loop is one long function because it runs for every field, and calls are slow.
    if depth > _MAX_DEPTH:
        limits.check_nesting(depth)
    table = _TABLES[kind]
    message = kind()
    fields = message.__dict__
    value: Any
    while at < end:
        tag = data[at]
        at += 1
        if tag > 127:
            tag, at = _varint(data, at - 1)
        wire_type = tag & 7
        start = at
        if wire_type in (_DELIMITED, _VARINT) and tag > 7:
            value = data[at]
            at += 1
            if value > 127:
                value, at = _varint(data, start)
            if wire_type:
                start = at
                at += value
        elif wire_type in (_FIXED32, _FIXED64) and tag > 7:
            at += 4 if wire_type == _FIXED32 else 8
        else:
            raise MalformedError(f"byte {at - 1} does not begin a field")
        if at > end:
            if depth == 0:
                raise TruncatedError(f"it needs at least {at:,} bytes and has {end:,}")
            raise MalformedError(f"the field at byte {start} runs past the end of its message")

        field = table.get(tag)
        if field is None:
            continue
        name, how, repeated, child = field
        if how == TEXT:
            value = data[start:at].decode("utf-8", "replace")
        elif how == MESSAGE:
            value = _message(child, data, view, start, at, depth + 1)
            if repeated and len(fields.get(name, ())) >= limits.MAX_NODES:
                raise LimitError(
                    f"the model has more than {limits.MAX_NODES:,} {name}s, which is the limit"
                )
        elif how in (BYTES, ENCODED):
            value = view[start:at]
        elif wire_type == _DELIMITED:
            fields.setdefault(name, []).extend(_packed(how, data, start, at))
            continue
        elif how == INT:
            value = _signed(value)
        else:
            (value,) = struct.unpack_from("<f", data, start)

        if not repeated:
            fields[name] = value
        elif name in fields:
            fields[name].append(value)
        else:
            fields[name] = [value]
    return message
