"""An exception as an output: the user's own frames, the cause, and what to do next."""

from __future__ import annotations

import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import _notebook_host as host

import onnxide
from _notebook.magics import UsageError
from _notebook.packages import import_advice

CELL_PREFIX = "<cell "
_OWN_FOLDER = str(Path(__file__).parent.parent)

# The first that matches the kind of an error and its message applies.
_NEXT_STEPS: list[tuple[type[Exception], str, str]] = [
    (
        onnxide.LoadError,
        r"data file.*(not found|is missing)",
        "The model keeps its weights in that file. Drop it on this page, and run this cell again.",
    ),
    (
        onnxide.LoadError,
        r"could not fetch|\bHTTP \d{3}\b",
        "Check the address, or do without it: get the files some other way, add them with the "
        'button beside Files, and put paths such as "files/model.onnx" in place of the URLs.',
    ),
    (
        onnxide.UnsupportedError,
        r"unknown operators",
        "These are custom operators, or those of another runtime. Export the model again without "
        "them; if an optimiser added them, open the file from before that step.",
    ),
    (
        onnxide.UnsupportedError,
        r"\bopset\b",
        "Export the model again with an opset that onnxide reads.",
    ),
    (
        onnxide.UnsupportedError,
        r"fallback cannot run it",
        "Neither the GPU nor the CPU can run that node in this form. Export the model without it, "
        "or name the values before it in `session.run(feeds, outputs=[...])`.",
    ),
    (
        onnxide.LimitError,
        r"",
        "Try smaller inputs or a quantised model. Restart frees what other models hold.",
    ),
    (
        Exception,
        r"\[Errno 29\] I/O error",
        "Files in files/ are read-only. If one has changed on disk, drop it again.",
    ),
    (onnxide.DeviceLostError, r"", "Choose Restart, and run the cells again."),
]
_GUESSED = (
    "These inputs were guessed, so the model may well be sound. Give the sizes that it needs, as "
    'in `sizes={"batch": 2}`, or feed it a file of your own.'
)


def error_output(error: BaseException, stopped: bool, code: str) -> dict[str, Any]:
    """A traceback that starts at the cell. An error raised on purpose also ends there."""
    stopped = stopped or isinstance(error, KeyboardInterrupt)
    on_purpose = isinstance(error, (onnxide.Error, UsageError))
    is_short = stopped or (on_purpose and not isinstance(error, onnxide.InternalError))
    report = traceback.TracebackException.from_exception(error)
    in_cell = [i for i, frame in enumerate(report.stack) if frame.filename.startswith(CELL_PREFIX)]
    if in_cell:
        frames = report.stack[in_cell[0] : in_cell[-1] + 1 if is_short else None]
    else:  # Unless the cell never began, a `_repr_*_` of an imported class failed.
        frames = [] if is_short or isinstance(error, SyntaxError) else report.stack[-1:]
    frames = [frame for frame in frames if not frame.filename.startswith(_OWN_FOLDER)]
    report.stack = traceback.StackSummary.from_list(frames)

    name = "KeyboardInterrupt" if stopped else type(error).__name__
    if stopped:
        message = "Stopped"
    elif isinstance(error, SyntaxError):
        message = error.msg
    else:
        message = _explained(error, str(report), code)
    if is_short or (message != str(report) and isinstance(error, (ImportError, OSError))):
        text = "".join(report.stack.format()) + f"{name}: {message}"
    else:
        text = "".join(report.format())
    return {
        "output_type": "error",
        "ename": name,
        "evalue": message,
        "traceback": text.splitlines(),
    }


def _explained(error: BaseException, message: str, code: str) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        return message if package in sys.modules else f"{message}. {import_advice(package)}"
    if isinstance(error, FileNotFoundError) and isinstance(error.filename, str):
        dropped = Path("files", Path(error.filename).name)
        return (
            f'{message}. The file that you dropped is "{dropped}".'
            if dropped.is_file()
            else message
        )
    # A path that Python does not have is tried as a URL beside this worker.
    tried = re.search(rf"{re.escape(host.base_url)}(files/[^\s:]*|[^\s:/]+(?=.*404))", message)
    if isinstance(error, onnxide.LoadError) and tried:
        paths = [f"{folder}/{name}" for folder, _, names in os.walk("files") for name in names]
        present = f"There are: {', '.join(sorted(paths)[:12])}" if paths else "There are none yet"
        return f"{unquote(tried[1])} is not among your files. Drop it on this page. {present}."
    for kind, pattern, step in _NEXT_STEPS:
        if isinstance(error, kind) and re.search(pattern, message):
            return f"{message}\n{step}"
    if isinstance(error, (onnxide.ModelError, onnxide.InputError)) and "example_feeds(" in code:
        return f"{message}\n{_GUESSED}"
    return message
