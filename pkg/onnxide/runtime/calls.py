"""Calls to the executor that are under way, and the tasks that wait for them."""

from __future__ import annotations

import asyncio
import itertools
from asyncio import CancelledError, _get_running_loop, get_running_loop
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context
from typing import Any, ClassVar

from onnxide.dtypes import Array

Handler = Callable[[Any, list[Array]], Any]


class _Waiter:
    """As much of a future as a task needs. A real one can only wake it through the event loop."""

    _asyncio_future_blocking = True
    resume: Callable[[_Waiter], object]
    context: Context
    woken = False
    _cancellation: CancelledError | None = None

    def __init__(self) -> None:
        self.loop = get_running_loop()

    def get_loop(self) -> asyncio.AbstractEventLoop:
        return self.loop

    def add_done_callback(self, resume: Callable[[_Waiter], object], *, context: Context) -> None:
        self.resume = resume
        self.context = context

    def result(self) -> None:
        if self._cancellation:
            raise self._cancellation

    def cancel(self, msg: object = None) -> bool:
        if self.woken:
            return False
        self._cancellation = CancelledError() if msg is None else CancelledError(msg)
        self.wake_soon()
        return True

    def wake_soon(self) -> None:
        if not self.woken:
            self.woken = True
            self.loop.call_soon(self.resume, self, context=self.context)


class Call(Coroutine[Any, Any, Any]):
    """Awaits a call. An `async def` would never hear of a task cancelled before its first step."""

    id: int
    abort: ClassVar[Callable[[int], None]]
    """The transport's."""
    on_event: Handler | None = None
    on_reply: Handler | None = None
    failure: BaseException | None = None
    """What `on_event` raised. The caller gets it as it was."""
    result: Any = None
    """It may be made ahead, for JavaScript to fill."""
    held: Any = None
    """What has to live until the call ends, such as the memory that JavaScript will fill."""
    _done = False
    _waiters: tuple[_Waiter, ...] = ()
    _unhappy: asyncio.Future[None] | None = None
    """Its error or cancellation. A future logs an error that nobody collects."""
    _steps: Generator[Any, Any, Any] | None = None

    def __await__(self) -> Generator[Any, Any, Any]:
        if not self._done and self._unhappy is None:
            waiter = _Waiter()
            self._waiters += (waiter,)
            try:
                yield waiter
            except BaseException as error:
                waiter.woken = True
                if not isinstance(error, GeneratorExit):
                    self._cancel()
                raise
        return self.result if self._unhappy is None else self._unhappy.result()

    def _cancel(self) -> None:
        if not self._done and self._unhappy is None:
            self._unhappy = asyncio.Future()
            self._unhappy.cancel()
            Call.abort(self.id)

    def send(self, value: Any) -> Any:
        if self._steps is None:
            self._steps = self.__await__()
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        if self._steps is None:
            self._cancel()
            self._steps = self.__await__()
        return self._steps.throw(*error)

    def close(self) -> None:
        if self._steps is not None:
            self._steps.close()

    def fail(self, error: Exception) -> None:
        if self._unhappy is None:
            self._unhappy = asyncio.Future()
            self._unhappy.set_exception(self.failure or error)
        self.settle()

    def settle(self) -> None:
        for waiter in self.end():
            waiter.wake_soon()

    def end(self) -> tuple[_Waiter, ...]:
        """Gives the tasks that are left to wake."""
        self._done = True
        self.held = self.on_reply = None
        if self._unhappy is not None:
            self.result = None
        return self._waiters


pending: dict[int, Call] = {}
numbers = itertools.count(1)


def finish(*ids: int) -> None:
    """End runs whose results JavaScript has filled in.

    The first waiting task goes on right here. The way through Pyodide's event loop takes as long as
    a small model does.
    """
    first = None
    for id in ids:
        for waiter in pending.pop(id).end():
            if first is None and not waiter.woken and waiter.loop is _get_running_loop():
                first, waiter.woken = waiter, True
            else:
                waiter.wake_soon()
    if first is not None:
        try:
            first.context.run(first.resume, first)
        except BaseException as error:  # SystemExit and KeyboardInterrupt are the loop's to handle.
            first.loop.call_soon(_raise, error)


def _raise(error: BaseException) -> None:
    raise error
