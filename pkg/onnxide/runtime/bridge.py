"""Messages to and from web/executor/bridge.js: JSON, with bytes beside it as blobs."""

from __future__ import annotations

import asyncio
import importlib
import itertools
import json
import sys
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from onnxide.dtypes import Array
from onnxide.errors import DeviceError, Error, from_code

Reply = tuple[Any, list[Array]]
Handler = Callable[[Any, list[Array]], Any]


class Transport(Protocol):
    """Carries messages to the executor, and passes its own to `receive`."""

    def start(self, id: int, method: str, message: str, blobs: Sequence[Any]) -> None: ...
    def ask(self, method: str, message: str) -> str: ...
    def abort(self, id: int) -> None: ...


@dataclass
class _Call:
    future: asyncio.Future[Any]
    on_event: Handler | None
    on_reply: Handler | None
    failure: BaseException | None = None
    """What `on_event` raised. The caller gets it as it was."""
    reserved: tuple[Any, list[Array]] | None = None
    """A result that was made ahead, and the memory in it that JavaScript will fill."""


_transport: Transport | None = None
_calls: dict[int, _Call] = {}
_ids = itertools.count(1)
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().raw_decode
sessions: dict[int, Callable[[Any, list[Array]], Reply]] = {}
"""For each open session, what answers the executor when it needs a trace or the CPU."""


class _Pyodide:
    def __init__(self, module: Any) -> None:
        ffi = importlib.import_module("pyodide.ffi")
        self._to_js = ffi.to_js
        self._start, self.ask, self.abort = module.start, module.ask, module.abort
        self._start_run = module.startRun
        module.connect(ffi.create_proxy(self._listen), ffi.create_proxy(bytearray(8)))

    def start(self, id: int, method: str, message: str, blobs: Sequence[Any]) -> None:
        # JavaScript reads the buffers in place, before either call returns.
        if method != "run":
            self._start(id, method, message, *blobs)
            return
        spans: list[int] = []
        for array in blobs:
            spans += array.__array_interface__["data"][0], array.nbytes
        self._start_run(id, message, *spans)

    def _listen(self, kind: str, id: int, message: str, *views: Any) -> Any:
        if kind == "reserve":
            return _reserve(_calls[id], _decode(message)[0])
        try:
            blobs = [_copy(view) for view in views]
        except MemoryError:
            failure = {"code": "limit", "message": "Python has no memory left for the result"}
            message, blobs = _encode({"error": failure}), []
            if kind != "reply":
                return self._to_js([message, []])
        answer = receive(kind, id, message, blobs)
        return None if answer is None else self._to_js([answer[0], [*map(_bytes_of, answer[1])]])


def _reserve(pending: _Call, reply: Any) -> str:
    """Make a call's result around empty blobs. Gives their addresses."""
    assert pending.on_reply is not None
    try:
        blobs = [np.empty(size, np.uint8) for size in reply["sizes"]]
        pending.reserved = pending.on_reply(reply, blobs), blobs
    except Exception:  # The reply then comes the usual way, and reports it.
        return "null"
    return str([blob.__array_interface__["data"][0] for blob in blobs])


def _bytes_of(blob: Any) -> memoryview:
    view = memoryview(blob)
    return view.cast("B") if view.nbytes else memoryview(b"")


def _copy(view: Any) -> Array:
    array = np.empty(view.length, np.uint8)
    if array.size:
        view.assign_to(array)
    return array


def install(transport: Transport) -> None:
    global _transport
    _transport = transport


async def connect() -> None:
    if _transport is not None:
        return
    if sys.platform != "emscripten":
        raise DeviceError(
            "onnxide runs models under Pyodide, where WebGPU is; "
            "on plain CPython use `python -m onnxide export`"
        )
    try:
        module = importlib.import_module("_onnxide_bridge")
    except ImportError:
        from onnxide.runtime.link import import_bridge

        module = await import_bridge()
    if _transport is None:
        install(_Pyodide(module))


def _opened(answer: Any) -> Any:
    if "error" in answer:
        raise from_code(answer["error"]["code"], answer["error"]["message"])
    return answer.get("reply")


def ask(method: str, **message: Any) -> Any:
    """A question that the executor answers at once."""
    assert _transport is not None
    return _opened(json.loads(_transport.ask(method, _encode(message))))


class _Wait(Coroutine[Any, Any, Any]):
    """Awaits a call. An `async def` would never hear of a task cancelled before its first step."""

    def __init__(self, id: int, future: asyncio.Future[Any]) -> None:
        self._id = id
        self._future = future
        self._steps = future.__await__()

    def __await__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return next(self._steps)

    def send(self, value: Any) -> Any:
        return next(self._steps)

    def throw(self, *error: Any) -> Any:
        if self._id in _calls and _transport is not None:
            self._future.cancel()
            _transport.abort(self._id)
        return self._steps.throw(*error)

    def close(self) -> None:
        self._steps.close()


def start(
    method: str,
    message: dict[str, Any],
    blobs: Sequence[Any] = (),
    on_event: Handler | None = None,
    on_reply: Handler | None = None,
) -> Coroutine[Any, Any, Any]:
    """Begin a call now, with copies of `blobs`. Cancelling the wait for it aborts it.

    `on_reply` makes the result, and runs even if nobody waits any more: what it wraps is freed.
    """
    transport = _transport
    assert transport is not None
    id = next(_ids)
    text = _encode(message)
    # Not the loop's `create_future`: Pyodide's own futures take an extra turn to wake a task.
    future: asyncio.Future[Any] = asyncio.Future()
    _calls[id] = _Call(future, on_event, on_reply)
    transport.start(id, method, text, blobs)
    return _Wait(id, future)


async def call(
    method: str, message: dict[str, Any], blobs: Sequence[Any] = (), on_event: Handler | None = None
) -> Reply:
    await connect()
    reply: Reply = await start(method, message, blobs, on_event)
    return reply


def receive(kind: str, id: int, text: str, blobs: list[Array]) -> tuple[str, list[Array]] | None:
    """Handle a message from the executor. Gives the answer, if it expects one."""
    message = _decode(text)[0] if text else {}
    if kind == "reply":
        _settle(_calls.pop(id), message, blobs)
        return None
    try:
        if kind == "session":
            reply, blobs = sessions[id](message, blobs)
        else:
            on_event = _calls[id].on_event
            reply, blobs = on_event(message, blobs) if on_event else None, []
        return _encode(reply), blobs
    except BaseException as error:  # Nothing may unwind into JavaScript.
        if kind == "event" and id in _calls:
            _calls[id].failure = error
        known = isinstance(error, Error)
        description = str(error) if known else f"{type(error).__name__}: {error}"
        if not known and isinstance(error, Exception):
            import traceback

            description = "".join(traceback.format_exception(error))
        code = getattr(error, "code", "error") if known else "error"
        return _encode({"error": {"code": code, "message": description}}), []


def _settle(pending: _Call, message: Any, blobs: list[Array]) -> None:
    try:
        reply = _opened(message)
        if pending.reserved:
            result, _ = pending.reserved
        else:
            result = pending.on_reply(reply, blobs) if pending.on_reply else (reply, blobs)
    except Exception as error:
        if not pending.future.done():
            pending.future.set_exception(pending.failure or error)
    else:
        if not pending.future.done():
            pending.future.set_result(result)
