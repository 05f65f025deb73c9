"""The executor in Pyodide's own thread. web/bridge/transport/pyodide.js is the other end.

Text and arrays cross by their address in Python's memory. That is quicker than Pyodide's own
conversions, which also go wrong once an address passes 2 GiB.
"""

from __future__ import annotations

import asyncio
import importlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from onnxide.dtypes import Array
from onnxide.errors import LimitError
from onnxide.runtime import bridge, calls, inbox
from onnxide.runtime.transport.pyodide.prompt import PromptCall, finish
from onnxide.runtime.transport.pyodide.routines import Routines

_BYTES_START = bytes.__basicsize__ - 1
"""Where in a bytes object its contents lie."""


async def connect() -> None:
    try:
        module = importlib.import_module("_onnxide_bridge")
        build = module.build
    except ImportError:
        from onnxide.runtime.transport.pyodide import link

        module, build = await link.import_bridge(), link.wheel_build()
    if not bridge.is_connected():
        bridge.install(_Transport(module, build or None))


def listen(module: Any) -> Any:
    """The function that web/bridge/transport/exchange.js, as `module`, passes messages to."""
    from pyodide.ffi import create_proxy

    take, answer, attach = module.take, module.answer, module.attach
    anchor = np.zeros(8, np.uint8)
    module.anchorHeap(create_proxy(anchor), id(anchor))

    def receive(kind: str, number: int, message: str, sizes: str) -> None:
        try:
            blobs = [np.empty(int(size), np.uint8) for size in sizes.split()]
        except (MemoryError, ValueError, OverflowError):
            refusal = bridge.failure(LimitError("Python has no memory left for the result"))
            given = inbox.receive(kind, number, refusal, []) if kind == "reply" else (refusal, [])
        else:
            for index, blob in enumerate(blobs):
                take(index, id(blob))
            if kind == "reserve":
                given = _reserve(calls.pending[number], json.loads(message))
            else:
                given = inbox.receive(kind, number, message, blobs)
        if given is not None:
            text = given[0].encode()
            answer(id(text) + _BYTES_START, len(text))
            for array in given[1]:
                contiguous = np.ascontiguousarray(array)
                attach(id(contiguous), contiguous.nbytes)

    return create_proxy(receive)


def _reserve(call: calls.Call, reply: Any) -> tuple[str, list[Array]] | None:
    """Make a call's result around empty blobs. Gives the `id` of each."""
    assert call.on_reply is not None
    try:
        blobs = [np.empty(size, np.uint8) for size in reply["sizes"]]
        call.result, call.held = call.on_reply(reply, blobs), blobs
    except Exception:  # The reply then comes the usual way, and reports it.
        return None
    return str([*map(id, blobs)]), []


class _Transport:
    Call = PromptCall

    def __init__(self, module: Any, build: str | None) -> None:
        from pyodide.ffi import create_proxy

        self.build = build
        self.abort, self.gpu_device = module.abort, module.gpuDeviceOf
        self._ask, self._repeat_run = module.ask, module.repeatRun
        self._start, self._start_with = module.start, module.startWith
        module.connect(listen(module), create_proxy(finish))

    def start(self, number: int, method: str, message: str, blobs: Sequence[Any], /) -> None:
        text = message.encode()
        if blobs and not isinstance(blobs[0], np.ndarray):
            self._start_with(number, method, id(text) + _BYTES_START, len(text), *blobs)
            return
        spans: list[int] = []
        for array in blobs:
            spans += id(array), array.nbytes
        self._start(number, method, id(text) + _BYTES_START, len(text), *spans)

    def later(self, seconds: float, chore: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # There is no event loop.
            asyncio.get_running_loop().call_later(seconds, chore)

    def ask(self, method: str, message: str) -> str:
        text = message.encode()
        answer: str = self._ask(method, id(text) + _BYTES_START, len(text))
        return answer

    def routines(self, session: int) -> Routines:
        return Routines(session, self._repeat_run)
