"""The executor's messages, whichever transport brought them.

| Kind       | Its id is of    | It is                                     |
|------------|-----------------|-------------------------------------------|
| `reply`    | a call          | the end of that call, and needs no answer |
| `event`    | a call          | the progress of a load                    |
| `files`    | a session       | a read of a file that Python holds        |
| `compiler` | a compilation   | a request of the compiler protocol        |
"""

from __future__ import annotations

import json
from typing import Any

from onnxide.dtypes import Array
from onnxide.errors import ClosedError, Error, InternalError, LimitError
from onnxide.runtime import bridge, calls, service, sources

_decode = json.JSONDecoder().raw_decode
_bugs: list[InternalError] = []
"""The latest, on its way through the executor, which carries only its message."""


def receive(kind: str, id: int, text: str, blobs: list[Array]) -> tuple[str, list[Array]] | None:
    """Handle a message. Gives the answer, if it expects one."""
    if kind == "reply":
        _settle(calls.pending.pop(id), _decode(text)[0] if text else {}, blobs)
        return None
    try:
        reply, blobs = _answer(kind, id, _decode(text)[0], blobs)
        return bridge.encode({"reply": reply}), blobs
    except BaseException as error:  # Nothing may unwind into JavaScript.
        if kind == "event" and id in calls.pending:
            calls.pending[id].failure = error
            return bridge.failure(Error("the callback raised")), []
        described = _described(error)
        if isinstance(described, InternalError):
            _bugs[:] = [described]
        return bridge.failure(described), []


def _answer(kind: str, id: int, message: Any, blobs: list[Array]) -> bridge.Reply:
    if kind == "compiler":
        return service.serve(id, message, blobs)
    if kind == "files":
        if id not in sources.open_files:
            raise ClosedError("the session was closed")
        return sources.open_files[id].serve(message)
    if on_event := calls.pending[id].on_event:
        on_event(*message)
    return None, []


def _described(error: BaseException) -> Error:
    if isinstance(error, Error):
        return error
    if isinstance(error, MemoryError):
        return LimitError("Python has no memory left")
    if not isinstance(error, Exception):
        return Error(f"{type(error).__name__}: {error}")
    return InternalError.caused_by(error)


def _settle(call: calls.Call, message: Any, blobs: list[Array]) -> None:
    try:
        reply = bridge.opened(message)
        call.result = call.on_reply(reply, blobs) if call.on_reply else (reply, blobs)
    except Exception as error:
        call.fail(_bugs.pop() if _bugs and str(_bugs[0]) == str(error) else error)
    else:
        call.settle()
