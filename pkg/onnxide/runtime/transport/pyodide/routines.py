"""A run like an earlier one crosses the bridge as a few numbers. See captured_run.js."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from numpy import empty, ndarray

from onnxide.dtypes import Array
from onnxide.onnx_io.feeds import PLAIN_TYPES
from onnxide.runtime.calls import Call, Handler, numbers, pending
from onnxide.runtime.tensor import Tensor, flush_released, released
from onnxide.runtime.transport.pyodide.prompt import PromptCall

_MOST_ROUTINES = 256
_MOST_FEEDS = 16
"""A run with more is a decoder's step, whose shapes never repeat."""
_MOST_RELEASED = 512


def _form_of(feeds: Any, outputs: Any, keep: Any, items: list[int]) -> Hashable:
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
        if type(feed) is Tensor and feed.handle:
            form += name, feed.element_type.name, feed.shape
            items.append(-feed.handle)
        elif type(feed) is ndarray and feed.dtype in PLAIN_TYPES and feed.flags.c_contiguous:
            form += name, feed.dtype, feed.shape
            items.append(id(feed))
        else:
            return None
    return form


class _Routine:
    """The outline of a run's results, and the number under which the executor knows the run."""

    def __init__(self, number: int, feeds: int, results: dict[str, Any]) -> None:
        self.number = number
        self.blank = dict.fromkeys(results)
        arrays = {name: x for name, x in results.items() if not isinstance(x, Tensor)}
        self.arrays = [(name, x.shape, x.dtype) for name, x in arrays.items()]
        self.count = feeds + len(arrays)
        """The items of a call that come before the released handles."""
        self.kept = [
            (name, x.element_type, x.shape) for name, x in results.items() if name not in arrays
        ]


class Routines:
    """Those of one session."""

    def __init__(self, session: int, repeat_run: Callable[..., int]) -> None:
        self._session, self._repeat_run = session, repeat_run
        self._known: dict[Hashable, _Routine] = {}

    def watch(self, feeds: Any, outputs: Any, keep: Any, on_reply: Handler) -> tuple[Handler, int]:
        """For a run that takes the usual way: its handler, and the number of its form or 0."""
        form = _form_of(feeds, outputs, keep, [])
        if form is None:
            return on_reply, 0
        number, count, known = next(numbers), len(feeds), self._known

        def learn(reply: Any, blobs: list[Array]) -> Any:
            results = on_reply(reply, blobs)
            if reply.get("repeatable"):
                known[form] = _Routine(number, count, results)
                if len(known) > _MOST_ROUTINES:
                    del known[next(iter(known))]
            return results

        return learn, number

    def repeat(self, feeds: Any, outputs: Any, keep: Any, owner: object) -> Call | None:
        """Begin a run, unless it has to take the usual way. `owner` lives until it ends."""
        items: list[int] = []
        try:
            routine = self._known.get(_form_of(feeds, outputs, keep, items))
        except TypeError:  # A name that is no string, which the usual way reports.
            return None
        if routine is None:
            return None
        results: dict[str, Any] = routine.blank.copy()
        for name, shape, dtype in routine.arrays:
            try:
                results[name] = array = empty(shape, dtype)
            except MemoryError:
                return None
            items.append(id(array))
        # A model of one dispatch takes about as long as this method, so it calls few others.
        call = PromptCall()
        call.id = number = next(numbers)
        call.result = results
        call.held = owner
        pending[number] = call
        if released:
            if len(released) > _MOST_RELEASED:
                flush_released()
            items += released
        handle = self._repeat_run(number, self._session, routine.number, *items)
        if handle < 0:
            del pending[number]
            return None
        if released:
            del released[: len(items) - routine.count]
        for name, kept_type, shape in routine.kept if handle else ():
            results[name] = Tensor(handle, kept_type, shape)
            handle += 1
        return call
