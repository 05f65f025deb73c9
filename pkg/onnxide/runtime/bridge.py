"""Messages to and from web/bridge/bridge.js: JSON, with bytes beside it as blobs."""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol

import numpy as np

from onnxide.dtypes import Array
from onnxide.errors import DeviceError, Error, from_code
from onnxide.runtime import calls
from onnxide.runtime.calls import Call, Handler

Reply = tuple[Any, list[Array]]


class Transport(Protocol):
    """Carries messages to the executor, and passes its own to `receive`."""

    def start(self, id: int, method: str, message: str, blobs: Sequence[Any], /) -> None: ...
    def ask(self, method: str, message: str) -> str: ...
    def abort(self, id: int) -> None: ...


_transport: Transport | None = None
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().raw_decode
sessions: dict[int, Callable[[Any, list[Array]], Reply]] = {}
"""For each open session, what answers the executor when it needs a trace or the CPU."""
repeat_run: Callable[..., int]
"""`repeatRun` of bridge.js. Only where memory is shared does the executor offer a routine."""


class _Pyodide:
    def __init__(self, module: Any) -> None:
        global repeat_run
        ffi = importlib.import_module("pyodide.ffi")
        self._to_js = ffi.to_js
        self._start, self.ask, self.abort = module.start, module.ask, module.abort
        self._start_run, repeat_run = module.startRun, module.repeatRun
        module.connect(ffi.create_proxy(self._listen))
        anchor = np.zeros(8, np.uint8)
        module.shareMemory(ffi.create_proxy(anchor), id(anchor), ffi.create_proxy(calls.finish))

    def start(self, number: int, method: str, message: str, blobs: Sequence[Any], /) -> None:
        # JavaScript reads the buffers in place, before either call returns.
        if method != "run":
            self._start(number, method, message, *blobs)
            return
        spans: list[int] = []
        for array in blobs:
            spans += id(array), array.nbytes
        self._start_run(number, message, *spans)

    def _listen(self, kind: str, id: int, message: str, *views: Any) -> Any:
        if kind == "reserve":
            return _reserve(calls.pending[id], _decode(message)[0])
        try:
            blobs = [_copy(view) for view in views]
        except MemoryError:
            failure = {"code": "limit", "message": "Python has no memory left for the result"}
            message, blobs = _encode({"error": failure}), []
            if kind != "reply":
                return self._to_js([message, []])
        answer = receive(kind, id, message, blobs)
        return None if answer is None else self._to_js([answer[0], [*map(_bytes_of, answer[1])]])


def _reserve(call: Call, reply: Any) -> str:
    """Make a call's result around empty blobs. Gives the `id` of each."""
    assert call.on_reply is not None
    try:
        blobs = [np.empty(size, np.uint8) for size in reply["sizes"]]
        call.result, call.held = call.on_reply(reply, blobs), blobs
    except Exception:  # The reply then comes the usual way, and reports it.
        return "null"
    return str([*map(id, blobs)])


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
    Call.abort = transport.abort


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
    assert _transport is not None
    text = _encode(message)
    call = Call()
    call.id, call.on_event, call.on_reply = next(calls.numbers), on_event, on_reply
    calls.pending[call.id] = call
    _transport.start(call.id, method, text, blobs)
    return call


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
        _settle(calls.pending.pop(id), message, blobs)
        return None
    try:
        if kind == "session":
            reply, blobs = sessions[id](message, blobs)
        else:
            on_event = calls.pending[id].on_event
            reply, blobs = on_event(message, blobs) if on_event else None, []
        return _encode(reply), blobs
    except BaseException as error:  # Nothing may unwind into JavaScript.
        if kind == "event" and id in calls.pending:
            calls.pending[id].failure = error
        known = isinstance(error, Error)
        description = str(error) if known else f"{type(error).__name__}: {error}"
        if not known and isinstance(error, Exception):
            import traceback

            description = "".join(traceback.format_exception(error))
        code = getattr(error, "code", "error") if known else "error"
        return _encode({"error": {"code": code, "message": description}}), []


def _settle(call: Call, message: Any, blobs: list[Array]) -> None:
    try:
        reply = _opened(message)
        call.result = call.on_reply(reply, blobs) if call.on_reply else (reply, blobs)
    except Exception as error:
        call.fail(error)
    else:
        call.settle()
