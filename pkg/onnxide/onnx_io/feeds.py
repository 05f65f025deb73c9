"""Feeds as people pass them, made into clean arrays of the types that a model declares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array, DType
from onnxide.errors import ClosedError, Error, InputError
from onnxide.onnx_io import messages, protobuf, tensors
from onnxide.onnx_io.ir import ValueInfo

PLAIN_TYPES = {
    each.numpy: each.name for each in dtypes.BY_NAME.values() if each.native and each.kind
}


def host_value(feed: Any, dtype: DType | None) -> Any:
    if isinstance(feed, dict) and dtype in (None, dtypes.OBJECT):
        items = map(np.asarray, (*feed, *feed.values()))
        if any(item.ndim or item.dtype.kind not in "biufU" for item in items):
            raise TypeError("a map of something other than numbers and strings came")
        return feed
    return _array(feed, dtype)


def clean(
    info: ValueInfo | None,
    name: str,
    feed: Any,
    convert: Callable[[Any, DType | None], Any] = host_value,
) -> Any:
    """An array, a map, or a list of them. `info` is the input that `feed` is for, if any."""
    if feed is None or info is None:
        return None  # If the name is unknown, the executor says so.
    dtype = info.dtype
    try:
        if info.sequence and isinstance(feed, (list, tuple)):
            return [convert(item, dtype) for item in feed]
        return convert(feed, dtype)
    except ClosedError as error:
        raise ClosedError(f"input {name!r}: {error}") from None
    except (Error, TypeError, ValueError, OverflowError) as error:
        expected = f" expects {dtype}, but" if dtype else ":"
        raise InputError(f"input {name!r}{expected} {error}") from error


def _texts(array: Array) -> Array:
    if not all(isinstance(item, (str, bytes)) for item in array.flat):
        raise TypeError("objects that are not strings came")
    try:
        texts = [item.decode() if isinstance(item, bytes) else item for item in array.flat]
    except UnicodeDecodeError as error:
        raise ValueError("bytes that are not UTF-8 came") from error
    return np.array(texts, object).reshape(array.shape)


def _array(feed: Any, dtype: DType | None) -> Array:
    if np.any(getattr(feed, "_mask", False)):
        raise ValueError("an array with masked elements came; fill them first")
    if isinstance(feed, (np.ndarray, np.generic)):
        array = np.asarray(feed)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        return (
            _texts(array)
            if dtypes.from_numpy(array.dtype) is dtypes.STRING
            else widened(array, dtype)
        )
    if hasattr(feed, "SerializeToString"):
        return _from_proto(feed)
    if not isinstance(feed, (list, tuple, range, int, float, str, bytes)):
        array = np.asarray(feed.to_py() if hasattr(feed, "to_py") else feed)
        if array.dtype == object:
            raise TypeError(f"a {type(feed).__name__} came")
        return _array(array, dtype)
    try:
        array = np.array(feed)
    except ValueError as error:
        raise ValueError("lists of uneven lengths came") from error
    return _array(array, None) if dtype is None else _converted(array, feed, dtype)


def widened(array: Array, dtype: DType | None) -> Array:
    """As `dtype` if that holds every value of the array's type, and otherwise as it is."""
    if dtype is None or dtype.name not in PLAIN_TYPES.values() or array.dtype not in PLAIN_TYPES:
        return array
    # NumPy calls int64 to float64 safe, too.
    wider = dtype.numpy.itemsize > array.itemsize or array.dtype == bool
    return array.astype(dtype.numpy) if wider and np.can_cast(array.dtype, dtype.numpy) else array


def _converted(array: Array, feed: Any, dtype: DType) -> Array:
    """Python's numbers have no width, so they take the input's type where that loses nothing.

    A float rounds to the nearest one of the input's type, as a literal in a program would.
    """
    textual = array.dtype.kind in "US"
    if array.size and textual != (dtype is dtypes.STRING):
        raise TypeError(f"{'text' if textual else 'numbers'} came")
    if dtype is dtypes.STRING:
        return _texts(np.array(feed, object))
    if dtype.numpy.names:
        raise TypeError("plain numbers came; pass an onnx.TensorProto")
    if array.dtype.kind not in "biufc":
        raise TypeError("values came that no element type holds")
    with np.errstate(all="ignore"):
        # NumPy guesses float64 for a mix of huge and small integers, so go back to the originals.
        exact = np.array(feed, object)
        result = (array if dtype.is_float or not dtype.native else exact).astype(dtype.numpy)
        if dtype.is_float and array.dtype.kind == "f":
            lossy = np.isfinite(array) & ~np.isfinite(result)
        else:
            lossy = np.asarray(result.astype(object) != exact)
    if lossy.any():
        raise ValueError(f"{exact[lossy].flat[0]!r} came, which that type cannot hold")
    return result


def _from_proto(proto: Any) -> Array:
    if type(proto).__name__ != "TensorProto":
        raise TypeError(f"a {type(proto).__name__} came")
    tensor = protobuf.decode(messages.Tensor, proto.SerializeToString())
    return tensors.to_array(tensor, *tensors.describe(tensor, "the feed"), "the feed")
