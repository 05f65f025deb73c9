"""Which run of which cell some code belongs to, so that its output and its Stop stay with it."""

from __future__ import annotations

import asyncio
import json
import sys
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import _notebook_host as host
import js
from pyodide.ffi import to_js


@dataclass
class Run:
    count: int
    scope: str
    """Names the notebook."""
    main: ModuleType
    stopping: bool = False


_current: ContextVar[Run] = ContextVar("run")
_latest = Run(0, "", sys.modules["__main__"])


def current() -> Run:
    """A task inherits the run that started it. A call from JavaScript has none of its own."""
    return _current.get(_latest)


def enter(run: Run) -> None:
    global _latest
    _latest = run
    _current.set(run)
    sys.modules["__main__"] = run.main


def send(kind: str, **fields: object) -> None:
    host.send(json.dumps({"type": kind, "count": current().count, **fields}, default=str))


def request(kind: str, **details: object) -> Any:
    """Ask the page for something: see requests.js. Pass what this resolves to on to `answer`."""
    return host.ask(current().count, kind, to_js(details, dict_converter=js.Object.fromEntries))


def answer(reply: Any) -> Any:
    enter(current())  # Another notebook may have run in the meantime.
    if reply.stopped:
        current().stopping = True
        raise asyncio.CancelledError
    if reply.error:
        raise OSError(reply.error)
    return reply.value
