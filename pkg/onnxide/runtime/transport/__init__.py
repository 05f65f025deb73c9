"""What carries messages to the executor: Pyodide's own thread, or a pipe to a Node process."""

from __future__ import annotations

import sys

from onnxide.runtime import bridge


async def connect() -> None:
    """Make sure that the bridge has a transport."""
    if bridge.is_connected():
        return
    if sys.platform == "emscripten":
        from onnxide.runtime.transport import pyodide

        await pyodide.connect()
    else:
        from onnxide.runtime.transport import desktop

        desktop.connect()
