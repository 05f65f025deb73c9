"""Feeds as people pass them, made into clean arrays. The executor checks types and shapes."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array, DType
from onnxide.errors import Error, InputError
from onnxide.graph.ir import ValueInfo
from onnxide.runtime.tensor import Tensor

_PLAIN = {dtype.numpy for dtype in dtypes.BY_NAME.values() if dtype.native and dtype.kind}


def clean(info: ValueInfo | None, name: str, feed: Any) -> Any:
    """`feed` as `values.describe` takes it. `info` is the input that it is for, if there is one."""
    if type(feed) is np.ndarray and feed.dtype in _PLAIN:
        return feed
    if feed is None or isinstance(feed, (Tensor, dict)):
        return feed
    dtype = info.dtype if info else None
    try:
        if info and info.sequence and isinstance(feed, (list, tuple)):
            return [x if isinstance(x, (Tensor, dict)) else _array(x, dtype) for x in feed]
        return _array(feed, dtype)
    except (Error, TypeError, ValueError, OverflowError) as error:
        expected = f" expects {dtype}, but" if dtype else ":"
        raise InputError(f"input {name!r}{expected} {error}") from error


def _array(feed: Any, dtype: DType | None) -> Array:
    if isinstance(feed, (np.ndarray, np.generic)):
        array = np.asarray(feed)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if array.dtype == object and not all(isinstance(x, (str, bytes)) for x in array.flat):
            raise TypeError("an array of objects that are not strings came")
        dtypes.from_numpy(array.dtype)
        return array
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


def _converted(array: Array, feed: Any, dtype: DType) -> Array:
    """Python's numbers have no width, so they take the input's type where that loses nothing.

    A float rounds to the nearest one of the input's type, as a literal in a program would.
    """
    textual = array.dtype.kind in "US"
    if array.size and textual != (dtype is dtypes.STRING):
        raise TypeError(f"{'text' if textual else 'numbers'} came")
    if dtype is dtypes.STRING:
        return np.array(feed, object)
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
    from onnxide.graph import messages, tensors, wire

    if type(proto).__name__ != "TensorProto":
        raise TypeError(f"a {type(proto).__name__} came")
    tensor = wire.decode(messages.Tensor, proto.SerializeToString())
    return tensors.to_array(tensor, *tensors.describe(tensor, "the feed"), "the feed")
