"""Calls to the executor that are under way, and the tasks that wait for them."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context
from typing import Any

from onnxide.dtypes import Array

Handler = Callable[[Any, list[Array]], Any]


class _Signal(asyncio.Future[None]):
    """A future that knows its waiting task. Pyodide's own take an extra turn to wake one."""

    waiter: tuple[Callable[..., object], Context] | None = None

    def add_done_callback(self, fn: Any, /, *, context: Context | None = None) -> None:
        self.waiter = None if context is None else (fn, context)
        super().add_done_callback(fn, context=context)


class Call(Coroutine[Any, Any, Any]):
    """Awaits a call. An `async def` would never hear of a task cancelled before its first step."""

    on_event: Handler | None = None
    on_reply: Handler | None = None
    failure: BaseException | None = None
    """What `on_event` raised. The caller gets it as it was."""
    result: Any = None
    """It may be made ahead, for JavaScript to fill."""
    held: Any = None
    """What has to live until the call ends, such as the memory that JavaScript will fill."""
    _done = False
    _signal: _Signal | None = None
    """Made only if needed: of many queued runs, most have ended before they are awaited."""
    _steps: Generator[Any, Any, Any] | None = None

    def __init__(self, id: int, abort: Callable[[int], None]) -> None:
        self.id = id
        self._abort = abort

    def __await__(self) -> Generator[Any, Any, Any]:
        if not self._done or self._signal is not None:
            try:
                yield from self._waiting()
            except asyncio.CancelledError:
                self._cancel()
                raise
        return self.result

    def _waiting(self) -> _Signal:
        if self._signal is None:
            self._signal = _Signal()
        return self._signal

    def _cancel(self) -> None:
        self._waiting().cancel()
        if self._done:
            self.result = None
        else:
            self._abort(self.id)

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
        signal = self._waiting()
        self._done = True
        self.result = self.held = self.on_reply = None
        if not signal.done():
            signal.set_exception(self.failure or error)

    def succeed(self) -> _Signal | None:
        """Gives the future that is left to settle, if a task waits."""
        self._done = True
        self.held = self.on_reply = None
        signal = self._signal
        if signal is not None and signal.done():
            self.result = signal = None
        return signal


pending: dict[int, Call] = {}


def finish(*ids: int) -> None:
    """End runs whose results JavaScript has filled in.

    The first waiting task goes on right here. The way through Pyodide's event loop takes as long as
    a small model does.
    """
    signals = [signal for id in ids if (signal := pending.pop(id).succeed()) is not None]
    if not signals:
        return
    first = signals[0]
    waiter = first.waiter if _is_like_a_callback(first.get_loop()) else None
    if waiter:
        first.remove_done_callback(waiter[0])
    for signal in signals:
        signal.set_result(None)
    if waiter:
        try:
            waiter[1].run(waiter[0], first)
        except BaseException as error:  # SystemExit and KeyboardInterrupt are the loop's to handle.
            first.get_loop().call_soon(_raise, error)


def _is_like_a_callback(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether a task would find things as they are in a callback of `loop`.

    While another task blocks with JSPI, the thread state may be one that the loop has not set up.
    """
    return (
        asyncio._get_running_loop() is loop
        and asyncio.current_task(loop) is None
        and sys.get_asyncgen_hooks()[0] is not None
    )


def _raise(error: BaseException) -> None:
    raise error
