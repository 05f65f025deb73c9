"""Calls to web/bridge/bridge.js: JSON, with bytes beside it as blobs. A transport carries them."""

from __future__ import annotations

import json
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol

from onnxide.dtypes import Array
from onnxide.errors import Error, from_code
from onnxide.runtime import calls
from onnxide.runtime.calls import Call, Handler

Reply = tuple[Any, list[Array]]


class Routines(Protocol):
    """A quicker way for a session's runs that are like an earlier one."""

    def repeat(self, feeds: Any, outputs: Any, keep: Any, owner: object) -> Call | None: ...
    def watch(
        self, feeds: Any, outputs: Any, keep: Any, on_reply: Handler
    ) -> tuple[Handler, int]: ...


class Transport(Protocol):
    """Carries messages to the executor, and passes the executor's to `inbox.receive`."""

    @property
    def build(self) -> str | None:
        """Identifies this compiler among cached plans, if any are to be kept."""

    @property
    def Call(self) -> type[calls.Call]: ...

    def start(self, id: int, method: str, message: str, blobs: Sequence[Any], /) -> None:
        """Begin a call of `calls.pending`."""

    def later(self, seconds: float, chore: Callable[[], object]) -> None: ...

    def ask(self, method: str, message: str) -> str: ...
    def abort(self, id: int) -> None: ...
    def routines(self, session: int) -> Routines | None: ...
    def gpu_device(self, device: int) -> Any: ...


_transport: Transport | None = None
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def install(transport: Transport) -> None:
    global _transport
    Call.abort = transport.abort
    _transport = transport


def is_connected() -> bool:
    return _transport is not None


def build() -> str | None:
    assert _transport is not None
    return _transport.build


def routines(session: int) -> Routines | None:
    assert _transport is not None
    return _transport.routines(session)


def gpu_device(device: int) -> Any:
    assert _transport is not None
    return _transport.gpu_device(device)


def later(chore: Callable[[], object], seconds: float = 0) -> None:
    """For finalizers: the collector can strike in the middle of a call, and in any thread."""
    if _transport is not None:
        _transport.later(seconds, chore)


def failure(error: Error) -> str:
    return encode({"error": {"code": error.code, "message": str(error)}})


def opened(answer: Any) -> Any:
    if "error" in answer:
        raise from_code(answer["error"]["code"], answer["error"]["message"])
    return answer.get("reply")


def ask(method: str, **message: Any) -> Any:
    """A question that the executor answers at once."""
    assert _transport is not None
    return opened(json.loads(_transport.ask(method, encode(message))))


def start(
    method: str,
    message: dict[str, Any],
    blobs: Sequence[Any] = (),
    on_event: Callable[..., object] | None = None,
    on_reply: Handler | None = None,
) -> Coroutine[Any, Any, Any]:
    """Begin a call now, with copies of `blobs`. Cancelling the wait for it aborts it.

    The blobs are contiguous arrays, or else all JavaScript's own objects. `on_reply` makes the
    result, and runs even if nobody waits any more: what it wraps is freed.
    """
    assert _transport is not None
    number, text = next(calls.numbers), encode(message)
    call = _transport.Call()
    call.id, call.on_event, call.on_reply = number, on_event, on_reply
    calls.pending[number] = call
    _transport.start(number, method, text, blobs)
    return call


async def call(
    method: str,
    message: dict[str, Any],
    blobs: Sequence[Any] = (),
    on_event: Callable[..., object] | None = None,
) -> Reply:
    reply: Reply = await start(method, message, blobs, on_event)
    return reply
