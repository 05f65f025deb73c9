"""A run like an earlier one crosses the bridge as a few numbers. See captured_run.js."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from numpy import empty, ndarray

from onnxide.runtime import bridge
from onnxide.runtime.calls import Call, numbers, pending
from onnxide.runtime.feeds import PLAIN_TYPES
from onnxide.runtime.tensor import Tensor, flush_released, released

MOST_ROUTINES = 256
_MOST_FEEDS = 16
"""A run with more is a decoder's step, whose shapes never repeat."""
_MOST_RELEASED = 512


def form_of(feeds: Any, outputs: Any, keep: Any, items: list[int]) -> Hashable:
    """Equal for runs that one routine serves, or None. Adds where the feeds are to `items`."""
    if type(feeds) is not dict or len(feeds) > _MOST_FEEDS:
        return None
    if type(outputs) is list:
        outputs = tuple(outputs)
    elif outputs is not None and type(outputs) is not tuple:
        return None
    if type(keep) is list:
        keep = tuple(keep)
    elif keep is not None and type(keep) is not tuple:
        return None
    form: tuple[Any, ...] = (outputs, keep)
    for name, feed in feeds.items():
        if type(feed) is Tensor and feed._handle:
            form += name, feed._dtype.name, feed.shape
            items.append(-feed._handle)
        elif type(feed) is ndarray and feed.dtype in PLAIN_TYPES and feed.flags.c_contiguous:
            form += name, feed.dtype, feed.shape
            items.append(id(feed))
        else:
            return None
    return form


class Routine:
    """The outline of a run's results, and the number under which the executor knows the run."""

    def __init__(self, session: int, number: int, feeds: int, results: dict[str, Any]) -> None:
        self._session, self._number = session, number
        self._blank = dict.fromkeys(results)
        arrays = {name: x for name, x in results.items() if not isinstance(x, Tensor)}
        self._arrays = [(name, x.shape, x.dtype) for name, x in arrays.items()]
        self._count = feeds + len(arrays)
        """The items of a call that come before the released handles."""
        self._kept = [
            (name, x._dtype, x.shape) for name, x in results.items() if name not in arrays
        ]

    def start(self, items: list[int], owner: object) -> Call | None:
        """Begin a run, unless it has to take the usual way. `owner` lives until it ends."""
        results: dict[str, Any] = self._blank.copy()
        for name, shape, dtype in self._arrays:
            try:
                results[name] = array = empty(shape, dtype)
            except MemoryError:
                return None
            items.append(id(array))
        # A model of one dispatch takes about as long as this method, so it calls few others.
        call = Call()
        call.id = number = next(numbers)
        call.result = results
        call.held = owner
        pending[number] = call
        if released:
            if len(released) > _MOST_RELEASED:
                flush_released()
            items += released
        handle = bridge.repeat_run(number, self._session, self._number, *items)
        if handle < 0:
            del pending[number]
            return None
        if released:
            del released[: len(items) - self._count]
        for name, kept_type, shape in self._kept if handle else ():
            results[name] = Tensor(handle, kept_type, shape)
            handle += 1
        return call
