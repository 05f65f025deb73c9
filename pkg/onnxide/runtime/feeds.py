"""Feeds on their way to the executor, which checks their types and shapes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxide.dtypes import Array, DType
from onnxide.errors import InputError
from onnxide.onnx_io.feeds import PLAIN_TYPES, clean, host_value, widened
from onnxide.onnx_io.ir import ValueInfo
from onnxide.runtime.tensor import Tensor
from onnxide.runtime.values import describe


def describe_feeds(
    declared: Mapping[str, ValueInfo], feeds: Any, blobs: list[Array]
) -> list[tuple[str, Any]]:
    """The feeds as the bridge carries them. Their bytes are added to `blobs`."""
    if type(feeds) is not dict and not isinstance(feeds, Mapping):
        raise InputError(f"feeds must map input names to arrays, not be a {type(feeds).__name__}")
    described: list[tuple[str, Any]] = []
    # A decoder passes dozens of feeds a token, so the usual two kinds cost no Python call.
    for name, feed in feeds.items():
        if type(feed) is Tensor and feed.handle:
            value: Any = feed.handle
        elif type(feed) is np.ndarray and feed.dtype in PLAIN_TYPES and feed.flags.c_contiguous:
            info = declared.get(name)
            if info and info.dtype and info.dtype.name != PLAIN_TYPES[feed.dtype]:
                feed = widened(feed, info.dtype)
            value = {"type": PLAIN_TYPES[feed.dtype], "dims": feed.shape, "blob": len(blobs)}
            blobs.append(feed)
        else:
            value = describe(clean(declared.get(name), name, feed, _item), blobs)
        described.append((f"{name}", value))
    return described


def needs_widening(declared: Mapping[str, ValueInfo], feeds: Any) -> bool:
    """Whether any array's bytes are not yet what its input takes."""
    for name, feed in feeds.items() if type(feeds) is dict else ():
        info = declared.get(name) if type(feed) is np.ndarray else None
        if info and info.dtype and info.dtype.name != PLAIN_TYPES.get(feed.dtype):
            return True
    return False


def _item(feed: Any, dtype: DType | None) -> Any:
    if isinstance(feed, Tensor):
        feed.open_handle()
        return feed
    return host_value(feed, dtype)
