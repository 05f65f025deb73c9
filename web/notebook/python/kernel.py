"""Runs cells and reports their results as nbformat outputs."""

from __future__ import annotations

import asyncio
import base64
import builtins
import contextlib
import gc
import io
import json
import linecache
import pprint
import re
import rlcompleter
import sys
import time
import traceback
import uuid
from typing import Any

import _notebook_host as host
import notebook
import numpy as np
from pyodide.code import eval_code_async
from pyodide.ffi import run_sync

import onnxide
from onnxide.display import Preview

_REPRESENTATIONS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
}
_MOST_CHARACTERS = 20_000
_CELL_PREFIX = "<cell "
_FAILED_FETCH = re.compile(r"could not fetch|\bHTTP \d{3}\b")
_WITHOUT_NETWORK = (
    "Check the address, or do without it: get the files some other way, add them with the button "
    'beside Files, and put paths such as "files/model.onnx" in place of the URLs.'
)


class Kernel:
    """One interpreter, with a namespace for each notebook. It runs one cell at a time."""

    def __init__(self) -> None:
        self._namespaces: dict[str, dict[str, Any]] = {}
        self._task: asyncio.Future[None] | None = None
        self._stopping = False
        self._plain_sleep = time.sleep
        sys.stdout, sys.stderr = _Stream("stdout"), _Stream("stderr")
        vars(builtins).update(display=display, input=_input)
        vars(time).update(sleep=self._sleep)

    def run(self, scope: str, code: str, count: int) -> None:
        self._stopping = False
        self._task = asyncio.ensure_future(self._execute(code, self._namespace(scope), count))
        self._task.add_done_callback(_report_if_cancelled)

    def stop(self) -> None:
        if self._task and not self._task.done():
            self._stopping = True
            self._task.cancel()

    def forget(self, scope: str) -> None:
        self._namespaces.pop(scope, None)
        gc.collect()

    def complete(self, request: int, scope: str, text: str) -> None:
        completer = rlcompleter.Completer(self._namespace(scope))
        matches: list[str] = []
        with contextlib.suppress(Exception):  # Looking at an attribute can run any code.
            matches = (completer.attr_matches if "." in text else completer.global_matches)(text)
        names = {re.sub(r".*\.|\W+$", "", match) for match in matches}
        _send("completions", id=request, names=sorted(names))

    async def _execute(self, code: str, namespace: dict[str, Any], count: int) -> None:
        filename = f"{_CELL_PREFIX}{count}>"
        linecache.cache[filename] = (len(code), None, code.splitlines(keepends=True), filename)
        try:
            try:
                result = await eval_code_async(code, namespace, filename=filename)
                if result is not None:
                    output = {"data": _bundle(result), "metadata": {}, "execution_count": count}
                    _send("output", output={"output_type": "execute_result", **output})
            finally:
                host.disarm()
        except BaseException as error:  # A stop and `sys.exit` end the cell, not the interpreter.
            _send("output", output=_error_output(error, self._stopping))
            _send("done", ok=False)
        else:
            _send("done", ok=True)

    def _namespace(self, scope: str) -> dict[str, Any]:
        return self._namespaces.setdefault(scope, {"__name__": "__main__"})

    def _sleep(self, seconds: float) -> None:
        """Pyodide's own sleep suspends the stack, where neither cancel nor interrupt reaches it."""
        end = time.monotonic() + seconds
        self._plain_sleep(min(seconds, 0.1))
        while not self._stopping and (left := end - time.monotonic()) > 0:
            self._plain_sleep(min(left, 0.1))
        if self._stopping:
            raise KeyboardInterrupt


class DisplayHandle:
    """An output that can be replaced, like IPython's class of the same name."""

    def __init__(self, display_id: str) -> None:
        self.display_id = display_id

    def update(self, value: object) -> None:
        _send("update", displayId=self.display_id, data=_bundle(value))


def display(*values: object, display_id: str | bool | None = None) -> DisplayHandle | None:
    """Show values under the running cell. With a `display_id`, return a handle to update them."""
    name = uuid.uuid4().hex if display_id is True else display_id or None
    for value in values:
        output = {"output_type": "display_data", "data": _bundle(value), "metadata": {}}
        _send("output", output=output, displayId=name)
    return DisplayHandle(name) if name else None


def _report_if_cancelled(task: asyncio.Future[None]) -> None:
    """A task that is cancelled before its first step runs none of its own code."""
    if task.cancelled():
        _send("done", ok=False)


def _bundle(value: object) -> dict[str, Any]:
    """Every form of a value that it offers, by MIME type."""
    text = pprint.pformat(value, width=100, compact=True, sort_dicts=False)
    if len(text) > _MOST_CHARACTERS:
        text = text[:_MOST_CHARACTERS] + "\N{HORIZONTAL ELLIPSIS}"
    data: dict[str, Any] = {"text/plain": text}
    arrays = list(value.values()) if isinstance(value, dict) and value else [value]
    shown: Any = value
    if all(isinstance(array, np.ndarray) for array in arrays):
        shown = Preview(shown)
    # Looking on the type passes over classes, and objects that claim to have every attribute.
    for method, mime_type in _REPRESENTATIONS.items():
        if hasattr(type(shown), method):
            data[mime_type] = _without_metadata(getattr(shown, method)())
    if hasattr(type(shown), "_repr_mimebundle_"):
        data.update(_without_metadata(shown._repr_mimebundle_(include=None, exclude=None)) or {})
    return {
        mime_type: base64.b64encode(form).decode() if isinstance(form, bytes) else form
        for mime_type, form in data.items()
        if form is not None
    }


def _without_metadata(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def _error_output(error: BaseException, stopped: bool) -> dict[str, Any]:
    """A traceback that starts at the cell. An error raised on purpose also ends there."""
    report = traceback.TracebackException.from_exception(error)
    in_cell = [i for i, frame in enumerate(report.stack) if frame.filename.startswith(_CELL_PREFIX)]
    if not in_cell and not isinstance(error, SyntaxError) and not stopped:
        frames = report.stack[-1:]  # A `_repr_*_` of an imported class failed.
    elif not in_cell:
        frames = []
    elif stopped or isinstance(error, onnxide.Error):
        frames = report.stack[in_cell[0] : in_cell[-1] + 1]
    else:
        frames = report.stack[in_cell[0] :]
    report.stack = traceback.StackSummary.from_list(frames)
    text = "".join(report.format(chain=not stopped and not isinstance(error, onnxide.Error)))
    if stopped:
        name, message, text = "KeyboardInterrupt", "Stopped", "".join(report.stack.format())
    elif isinstance(error, SyntaxError):
        name, message = type(error).__name__, error.msg
    else:
        name, message = type(error).__name__, str(report)
    if isinstance(error, onnxide.LoadError) and _FAILED_FETCH.search(message):
        message, text = f"{message}\n{_WITHOUT_NETWORK}", f"{text}{_WITHOUT_NETWORK}"
    lines = text.splitlines()
    return {"output_type": "error", "ename": name, "evalue": message, "traceback": lines}


class _Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, name: str) -> None:
        self._name = name

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if text:
            host.write(self._name, text)
        return len(text)


def _input(prompt: object = "") -> str:
    return str(run_sync(notebook.ask_text(str(prompt))))


def _send(kind: str, **fields: object) -> None:
    host.send(json.dumps({"type": kind, **fields}, default=str))
