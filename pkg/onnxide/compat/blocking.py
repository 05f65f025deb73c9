"""Waiting for the GPU without `await`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from onnxide.compat import errors
from onnxide.errors import Error, UnsupportedError

_Result = TypeVar("_Result")


def block(start: Callable[[], Coroutine[Any, Any, _Result]], instead: str) -> _Result:
    """Pyodide can do so only through JavaScript Promise Integration (JSPI)."""
    if sys.platform != "emscripten":
        from onnxide.runtime.transport import threads

        return threads.block(start)
    from pyodide.ffi import can_run_sync, run_sync

    if not can_run_sync():
        raise UnsupportedError(
            "cannot wait for the GPU here: that takes a browser with JSPI, and code started by "
            f"runPythonAsync. Use `{instead}`."
        )
    result: _Result = run_sync(start())
    return result


async def translating(work: Coroutine[Any, Any, _Result]) -> _Result:
    try:
        return await work
    except Error as error:
        raise errors.translated(error, errors.RUNNING) from error.__cause__
