"""Turn the tensors of a file into arrays, checking each declared shape against its data."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array, DType
from onnxide.errors import ModelError, UnsupportedError
from onnxide.onnx_io import limits, messages

_SIX_BITS = (dtypes.FLOAT6_E2M3FN, dtypes.FLOAT6_E3M2FN)


def describe(tensor: messages.Tensor, what: str) -> tuple[DType, tuple[int, ...]]:
    """The type and shape that `tensor` declares. `what` names it in errors."""
    if tensor.segment is not None:
        raise UnsupportedError(f"{what} is stored in segments, which onnxide does not read")
    dtype = element_type(tensor.data_type, what)
    limits.check_tensor(what, dtype, tensor.dims)
    return dtype, tuple(tensor.dims)


def element_type(code: int, what: str) -> DType:
    try:
        return dtypes.from_onnx(code)
    except UnsupportedError as error:
        raise UnsupportedError(f"{what}: {error}") from None


def stored_bytes(dtype: DType, shape: Sequence[int]) -> int:
    """The length of such a tensor's raw data in a file."""
    return (math.prod(shape) * (6 if dtype in _SIX_BITS else dtype.bits) + 7) // 8


def streams(dtype: DType) -> bool:
    """Whether a file lays this type out as a GPU buffer does."""
    return bool(dtype.kind) and dtype not in _SIX_BITS


def check_length(what: str, dtype: DType, shape: Sequence[int], length: int) -> None:
    needed = stored_bytes(dtype, shape)
    if length != needed:
        raise ModelError(
            f"{what} is {dtype}{list(shape)}, which takes {needed:,} bytes, "
            f"but its data has {length:,}"
        )


def from_raw(data: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """An array from `uint8` data of the right length. It may share memory with `data`."""
    if dtype in _SIX_BITS:
        bits = np.unpackbits(data, bitorder="little")[: 6 * math.prod(shape)]
        data = np.packbits(bits.reshape(-1, 6), axis=1, bitorder="little").reshape(-1)
    elif dtype is dtypes.BOOL:
        return np.asarray(data != 0).reshape(shape)
    if dtype.bits < 8:
        return dtypes.unpack(data, dtype, shape)
    return data.view(dtype.numpy).reshape(shape)


def to_array(tensor: messages.Tensor, dtype: DType, shape: tuple[int, ...], what: str) -> Array:
    """The value of a tensor whose data is in the message itself."""
    if dtype is dtypes.STRING:
        _check_count(what, dtype, shape, len(tensor.string_data), math.prod(shape))
        return np.array(tensor.string_data, dtype=object).reshape(shape)
    if tensor.raw_data is not None:
        chunks: Sequence[memoryview] = [tensor.raw_data]
    elif dtype in (dtypes.FLOAT32, dtypes.COMPLEX64):
        chunks = tensor.float_data
    elif dtype in (dtypes.FLOAT64, dtypes.COMPLEX128):
        chunks = tensor.double_data
    else:
        return _from_integers(tensor, dtype, shape, what)
    # The copy aligns the data and lets go of the file.
    data = bytearray().join(chunks)
    check_length(what, dtype, shape, len(data))
    return from_raw(np.frombuffer(data, np.uint8), dtype, shape)


def densify(values: Array, indices: Array, shape: tuple[int, ...], what: str) -> Array:
    """The value of a sparse tensor. Its indices are flat, or one row of coordinates a value."""
    count = values.size
    fits = indices.shape in ((count,), (count, len(shape))) and indices.dtype.kind in "iu"
    if values.ndim != 1 or not fits:
        raise ModelError(
            f"{what} is sparse, and its {indices.dtype}{list(indices.shape)} indices do not fit "
            f"its values of shape {list(values.shape)}"
        )
    indices = indices.astype(np.int64)
    bounds = math.prod(shape) if indices.ndim == 1 else np.array(shape, np.int64)
    if (indices < 0).any() or (indices >= bounds).any():
        raise ModelError(f"{what} is sparse, and has an index outside its shape {list(shape)}")
    if indices.ndim == 2:
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        indices = indices @ np.array(strides, np.int64)
    dense = np.full(shape, "", object) if values.dtype == object else np.zeros(shape, values.dtype)
    dense.reshape(-1)[indices.astype(np.intp)] = values
    return dense


def _check_count(what: str, dtype: DType, shape: Sequence[int], count: int, needed: int) -> None:
    if count != needed:
        raise ModelError(
            f"{what} is {dtype}{list(shape)}, which takes {needed:,} values, "
            f"but its data has {count:,}"
        )


def _from_integers(
    tensor: messages.Tensor, dtype: DType, shape: tuple[int, ...], what: str
) -> Array:
    if dtype is dtypes.INT64:
        chunks = tensor.int64_data
    elif dtype in (dtypes.UINT32, dtypes.UINT64):
        chunks = tensor.uint64_data
    else:
        chunks = tensor.int32_data
    values = _varints(b"".join(chunks))
    # Types under a byte come a packed byte to a value; every other, an element's bits to a value.
    needed = stored_bytes(dtype, shape) if dtype.bits < 8 else math.prod(shape)
    _check_count(what, dtype, shape, values.size, needed)
    data = values.astype(f"u{max(dtype.bits // 8, 1)}").view(np.uint8)
    if dtype in _SIX_BITS:
        return (data & 63).view(dtype.numpy).reshape(shape)
    return from_raw(data, dtype, shape)


def _varints(encoded: bytes) -> Array:
    data = np.frombuffer(encoded, np.uint8)
    if encoded.isascii():  # Every number is below 128, as in most shapes and axes.
        return data
    ends = np.flatnonzero(data < 128)
    lengths = np.diff(ends, prepend=-1)
    values = data[ends].astype(np.uint64)
    # A number's last byte is its most significant, so walk back from there.
    for back in range(1, min(int(lengths.max(initial=0)), 10)):
        longer = np.flatnonzero(lengths > back)
        values[longer] = (values[longer] << np.uint64(7)) | (data[ends[longer] - back] & 127)
    return values
