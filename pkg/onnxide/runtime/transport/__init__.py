"""What carries messages to the executor: Pyodide's own thread, or a pipe to a Node process."""

from __future__ import annotations

import sys

from onnxide.errors import DeviceError
from onnxide.runtime import bridge


async def connect() -> None:
    """Make sure that the bridge has a transport."""
    if bridge.is_connected():
        return
    if sys.platform != "emscripten":
        raise DeviceError(
            "onnxide runs models under Pyodide, where WebGPU is; "
            "on plain CPython use `python -m onnxide export`"
        )
    from onnxide.runtime.transport import pyodide

    await pyodide.connect()
