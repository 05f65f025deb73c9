"""What the JavaScript interface in web/api asks of Python. Runs do not come this way.

Every answer is JSON, with a `reply` or an `error`, as on the bridge.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Coroutine
from typing import Any

import onnxide
from onnxide.errors import ClosedError, Error
from onnxide.runtime.reports import Profile, Timing

_sessions: dict[int, onnxide.Session] = {}
"""Those that JavaScript holds. It closes each one, at the latest when collecting its own object."""


def _session(id: int) -> onnxide.Session:
    if id not in _sessions:
        raise ClosedError("the session was closed")
    return _sessions[id]


async def _load(
    source: Any, options: str, device: int | None, external_data: Any, on_progress: Any
) -> dict[str, Any]:
    session = await onnxide.load(
        source,
        device=await onnxide.Device._adopt(device) if device else None,
        external_data=dict(map(tuple, external_data)),
        on_progress=on_progress,
        **json.loads(options),
    )
    _sessions[session._id] = session
    return {"id": session._id, "metadata": dict(session.metadata), "operators": session.operators}


async def _save(id: int, portable: bool, deliver: Callable[[Any], object]) -> None:
    from pyodide.ffi import to_js

    deliver(to_js(await _session(id).save(portable=portable)))


def _close(id: int) -> None:
    if session := _sessions.pop(id, None):
        session.close()


_QUERIES: dict[str, Callable[..., object]] = {
    "placement": lambda id: [entry._asdict() for entry in _session(id).placement()],
    "shaders": lambda id, node: _session(id).shaders(node),
    "chromeTrace": lambda items: Profile([Timing(**x) for x in json.loads(items)]).chrome_trace(),
    "close": _close,
}

_TASKS: dict[str, Callable[..., Coroutine[Any, Any, object]]] = {"load": _load, "save": _save}


def _failure(code: str, message: object) -> str:
    return json.dumps({"error": {"code": code, "message": str(message)}})


def ask(name: str, *arguments: Any) -> str:
    try:
        return json.dumps({"reply": _QUERIES[name](*arguments)})
    except Error as error:
        return _failure(error.code, error)


async def perform(name: str, signal: Any, *arguments: Any) -> str:
    """Do a task, unless the AbortSignal `signal` fires first."""
    from pyodide.ffi import create_proxy

    task = asyncio.ensure_future(_TASKS[name](*arguments))
    cancel = create_proxy(lambda _event: task.cancel())
    signal.addEventListener("abort", cancel)
    if signal.aborted:
        task.cancel()
    try:
        return json.dumps({"reply": await task})
    except Error as error:
        return _failure(error.code, error)
    except asyncio.CancelledError:
        return _failure("cancelled", "the call was cancelled")
    finally:
        signal.removeEventListener("abort", cancel)
        cancel.destroy()
