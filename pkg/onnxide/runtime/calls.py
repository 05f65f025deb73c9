"""Calls to the executor that are under way, and the tasks that wait for them."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Coroutine, Generator
from typing import Any, ClassVar

from onnxide.dtypes import Array

Handler = Callable[[Any, list[Array]], Any]


class _Waiter(asyncio.Future[None]):
    """What a task waits on. A transport may bring a quicker one."""

    woken = False

    def __init__(self) -> None:
        super().__init__()
        self._asyncio_future_blocking = True

    def wake_soon(self) -> None:
        if not self.done():
            self.set_result(None)


class Call(Coroutine[Any, Any, Any]):
    """Awaits a call. An `async def` would never hear of a task cancelled before its first step."""

    Waiter: ClassVar[type[Any]] = _Waiter
    id: int
    abort: ClassVar[Callable[[int], None]]
    """The transport's."""
    on_event: Callable[..., object] | None = None
    on_reply: Handler | None = None
    failure: BaseException | None = None
    """What `on_event` raised. The caller gets it as it was."""
    result: Any = None
    """It may be made ahead, for JavaScript to fill."""
    held: Any = None
    """What has to live until the call ends, such as the memory that JavaScript will fill."""
    _done = False
    _waiters: tuple[Any, ...] = ()
    _unhappy: asyncio.Future[None] | None = None
    """Its error or cancellation. A future logs an error that nobody collects."""
    _steps: Generator[Any, Any, Any] | None = None

    def __await__(self) -> Generator[Any, Any, Any]:
        if not self._done and self._unhappy is None:
            waiter = self.Waiter()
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

    def end(self) -> tuple[Any, ...]:
        """Gives the tasks that are left to wake."""
        self._done = True
        self.held = self.on_reply = None
        if self._unhappy is not None:
            self.result = None
        return self._waiters


pending: dict[int, Call] = {}
numbers = itertools.count(1)
