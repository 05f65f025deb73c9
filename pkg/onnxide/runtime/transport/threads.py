"""Calls that one thread ends while another waits for them, on its event loop or without one."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, TypeVar

from onnxide.runtime.calls import Call

_Result = TypeVar("_Result")


class _Thread(threading.local):
    blocks = False


_thread = _Thread()


def block(start: Callable[[], Coroutine[Any, Any, _Result]]) -> _Result:
    """Run a coroutine that awaits nothing but calls. This thread may be running a loop."""
    before, _thread.blocks = _thread.blocks, True
    try:
        start().send(None)
    except StopIteration as done:
        result: _Result = done.value
        return result
    finally:
        _thread.blocks = before
    raise RuntimeError("a blocking call awaited something other than the executor")


class ThreadCall(Call):
    def __init__(self) -> None:
        self._ended: Future[None] = Future()
        self._error: BaseException | None = None
        self.loop: asyncio.AbstractEventLoop | None = None
        """The caller's, where its `on_event` belongs."""
        if not _thread.blocks:
            with suppress(RuntimeError):  # There is none.
                self.loop = asyncio.get_running_loop()

    def __await__(self) -> Generator[Any, Any, Any]:
        try:
            if _thread.blocks:
                self._ended.result()
            elif self._ended.cancelled() or not self._ended.done():
                yield from asyncio.wrap_future(self._ended)
        except GeneratorExit:
            raise
        except BaseException:
            self._cancel()
            raise
        if self._error:
            raise self._error
        return self.result

    def _cancel(self) -> None:
        if self._ended.cancel():
            self.result = None
            Call.abort(self.id)

    def fail(self, error: Exception) -> None:
        self._error = self.failure or error
        self.settle()

    def settle(self) -> None:
        self.held = self.on_reply = None
        try:
            self._ended.set_result(None)
        except InvalidStateError:  # It was cancelled.
            self.result = None
