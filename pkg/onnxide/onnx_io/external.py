"""Tensors whose bytes lie in other files: which bytes are needed, and where a file may be."""

from __future__ import annotations

import math
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array, DType
from onnxide.errors import LimitError, LoadError, ModelError
from onnxide.onnx_io import ir, limits, messages, tensors

HOST_BYTES = 16 << 10
"""A tensor up to this size stays on the host, where the compiler can fold it."""


@dataclass(frozen=True)
class Part:
    """A stretch of a data file. An array here holds zeros until `fill` is called."""

    offset: int
    length: int
    value: ir.Constant

    def fill(self, data: Array) -> None:
        assert isinstance(self.value, np.ndarray)
        dtype = dtypes.from_numpy(self.value.dtype)
        self.value[...] = tensors.from_raw(data, dtype, self.value.shape)


class ExternalData:
    """Notes what a model needs while it is read, so that it is checked before any is fetched."""

    def __init__(self, first_id: int) -> None:
        self.files: dict[str, list[Part]] = {}
        """By the location that the model gives."""
        self._values: dict[tuple[str, int, DType, tuple[int, ...]], ir.Constant] = {}
        self._next_id = first_id
        self._host_bytes = 0

    def resolve(
        self, tensor: messages.Tensor, dtype: DType, shape: tuple[int, ...], what: str
    ) -> ir.Constant:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location")
        if not location:
            raise ModelError(f"{what} keeps its data in another file, but does not name it")
        if dtype is dtypes.STRING:
            raise ModelError(f"{what} holds strings, which cannot lie in another file")
        offset = _number(entries, "offset", what)
        length = _number(entries, "length", what) or tensors.stored_bytes(dtype, shape)
        tensors.check_length(what, dtype, shape, length)

        key = (location, offset, dtype, shape)
        if key not in self._values:
            self._values[key] = self._placeholder(dtype, shape, length, what)
            if length:
                self.files.setdefault(location, []).append(Part(offset, length, self._values[key]))
        return self._values[key]

    def _placeholder(
        self, dtype: DType, shape: tuple[int, ...], length: int, what: str
    ) -> ir.Constant:
        if length > HOST_BYTES and tensors.streams(dtype):
            self._next_id += 1
            return ir.WeightInfo(self._next_id - 1, dtype, shape)
        self._host_bytes += math.prod(size or 1 for size in shape) * dtype.numpy.itemsize
        if self._host_bytes > limits.MAX_EXPANDED_BYTES:
            raise LimitError(
                f"with {what}, the external tensors that stay on the host pass the limit of "
                f"{limits.MAX_EXPANDED_BYTES:,} bytes"
            )
        return np.zeros(shape, dtype.numpy)


def confine(location: str) -> str:
    """`location` as a relative path that stays in the model's folder."""
    path = posixpath.normpath(location.replace("\\", "/"))
    if path in (".", "..") or re.match(r"/|\.\./|[A-Za-z][\w+.-]*:(?!:)|.*[\0-\x1f]", path):
        raise _outside(location)
    return path


def beside(model: Path, location: str) -> Path:
    """The data file at `location`, from the model's own path."""
    path = model.parent / confine(location)
    try:
        target = path.resolve()
    except (OSError, RuntimeError) as error:
        raise LoadError(f"the data file {location!r} cannot be read: {error}") from None
    # A Hugging Face cache links both the model and its data into one other folder.
    inside = target.is_relative_to(model.parent.resolve())
    if not inside and target.parent != model.resolve().parent:
        raise _outside(location)
    return path


def _outside(location: str) -> LoadError:
    return LoadError(
        f"the external data location {location!r} is outside the model's folder, which is not "
        "allowed; if you trust that file, give it in external_data"
    )


def _number(entries: dict[str, str], key: str, what: str) -> int:
    text = entries.get(key, "").strip() or "0"
    # Fifteen digits are still exact in JavaScript.
    if not re.fullmatch("[0-9]{1,15}", text):
        raise ModelError(f"the external data of {what} has the {key} {text[:40]!r}, not a size")
    return int(text)
