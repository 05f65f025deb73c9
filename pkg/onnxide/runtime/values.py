"""Arrays, sequences and optionals as they cross the bridge."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array
from onnxide.runtime.tensor import Tensor


def describe(value: Any, blobs: list[Array]) -> Any:
    """JSON for a value. Its bytes are added to `blobs`."""
    if isinstance(value, Tensor):
        return value.open_handle()
    if value is None:
        return None
    if isinstance(value, dict):
        pairs = [[_plain(key), _plain(item)] for key, item in value.items()]
        return {"type": "object", "dims": [], "literal": [pairs]}
    if isinstance(value, (list, tuple)):
        return [describe(item, blobs) for item in value]
    array = np.asarray(value)
    dtype = dtypes.from_numpy(array.dtype)
    described = {"type": dtype.name, "dims": array.shape}
    if dtype is dtypes.STRING:
        texts = [item.decode() if isinstance(item, bytes) else str(item) for item in array.flat]
        return described | {"literal": texts}
    blobs.append(dtypes.pack(array))
    return described | {"blob": len(blobs) - 1}


def _plain(item: Any) -> Any:
    """A map's key or value. A number that JavaScript's JSON would lose goes as text in a list."""
    item = item.item() if isinstance(item, (np.generic, np.ndarray)) else item
    fits = isinstance(item, str) or abs(item) < (np.inf if isinstance(item, float) else 2**53)
    return item if fits else [repr(item)]


def _exact(item: Any, number: type[int | float]) -> Any:
    if isinstance(item, list):
        return int(item[0]) if item[0].lstrip("-").isdigit() else float(item[0])
    return item if isinstance(item, str) else number(np.nan if item is None else item)


def revive(described: list[Any], blobs: list[Array], like: list[Any] | None = None) -> list[Any]:
    """The inverse of `describe`, for a list of values.

    A bare handle has the type and shape of the handle before it, which `like` remembers.
    """
    like = [] if like is None else like
    found: list[Any] = []
    for item in described:
        if type(item) is int:
            found.append(Tensor(item, *like))
        elif type(item) is not dict:
            found.append(item and revive(item, blobs, like))
        elif "handle" in item:
            like[:] = dtypes.BY_NAME[item["type"]], tuple(item["dims"])
            found.append(Tensor(item["handle"], *like))
        else:
            found.append(_on_host(item, blobs))
    return found


def _on_host(described: dict[str, Any], blobs: list[Array]) -> Any:
    dtype, shape = dtypes.BY_NAME[described["type"]], tuple(described["dims"])
    if "blob" in described:
        return dtypes.unpack(blobs[described["blob"]], dtype, shape)
    if dtype is dtypes.OBJECT:
        return {_exact(key, int): _exact(item, float) for key, item in described["literal"][0]}
    return np.array(described["literal"], dtype.numpy).reshape(shape)
