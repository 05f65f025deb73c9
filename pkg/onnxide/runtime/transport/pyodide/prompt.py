"""Resume a task as soon as its run has ended, with no turn of Pyodide's slow event loop."""

from __future__ import annotations

import asyncio
from asyncio import CancelledError, _get_running_loop, get_running_loop
from collections.abc import Callable
from contextvars import Context

from onnxide.runtime.calls import Call, pending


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


class PromptCall(Call):
    Waiter = _Waiter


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
