"""Import the executor from the wheel's own files, in a Pyodide that onnxide did not start.

The files lie in Python's file system, where JavaScript cannot import from, and a wheel has to
build without Node, so they are not bundled. Each module becomes a `blob:` URL, leaves first.
"""

from __future__ import annotations

import hashlib
import posixpath
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from onnxide.errors import DeviceError

_WEB = Path(__file__).resolve().parents[3] / "web"
_ENTRY = "bridge/transport/pyodide.js"
_IMPORT = re.compile(r'^(import |(?:import|export)\b[^;"(=]*?\bfrom )"(\.\.?/[^"]+)"', re.MULTILINE)
_LATE_IMPORT = re.compile(r'(await import\()"(\.\.?/[^"]+)"\)(?=;)')
"""One that handles its own failure is left to do so: the wheel has no code for pictures."""

_WIDE = "\N{NO-BREAK SPACE}"
"""White space to JavaScript. Past 2 GiB, Pyodide garbles a long text that is all ASCII."""

Publish = Callable[[str], str]
"""Makes a module's text importable, and returns its URL."""


def link(folder: Path, entry: str, publish: Publish) -> str:
    """Publish `entry` and all that it imports, each once. Returns the URL of `entry`."""
    urls: dict[str, str] = {}

    def visit(name: str, importers: tuple[str, ...]) -> str:
        if name in importers:
            raise ImportError(f"modules import each other: {' -> '.join((*importers, name))}")

        def url(match: re.Match[str]) -> str:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), match[2]))
            return f'"{visit(target, (*importers, name))}"'

        def hoist(match: re.Match[str]) -> str:
            """The URLs last only until `entry` is imported, so nothing can be left for later."""
            hoisted.append(f"import * as $late{len(hoisted)} from {url(match)};")
            return f"$late{len(hoisted) - 1}"

        if name not in urls:
            hoisted: list[str] = []
            text = (folder / name).read_text(encoding="utf-8")
            text = _LATE_IMPORT.sub(hoist, _IMPORT.sub(lambda match: match[1] + url(match), text))
            text += "".join(hoisted)
            urls[name] = publish(f"{text}{_WIDE}\n//# sourceURL=onnxide/{name}\n")
        return urls[name]

    return visit(entry, ())


def wheel_build() -> str | None:
    """What tells this wheel, and what it runs on, from any other."""
    records = [path.read_bytes() for path in _WEB.parents[1].glob("onnxide-*.dist-info/RECORD")]
    versions = f"{sys.version} {np.__version__}".encode()
    return hashlib.sha256(versions + records[0]).hexdigest() if len(records) == 1 else None


async def import_bridge() -> Any:
    """The namespace of web/bridge/transport/pyodide.js."""
    import js
    from pyodide.ffi import JsException

    in_node = hasattr(js, "process") and hasattr(js.process, "getBuiltinModule")
    try:
        return await (_import_from_disk() if in_node else _import_from_blobs())
    except JsException as error:
        raise DeviceError(
            f"onnxide could not import its executor ({error}). Under a content security policy, "
            "the wheel needs blob: and 'unsafe-eval' in script-src; the npm package does not."
        ) from None


def _import(url: str) -> Any:
    from pyodide.code import run_js

    return run_js("(url) => import(url.trim())")(url + _WIDE)


async def _import_from_blobs() -> Any:
    import js
    from pyodide.ffi import to_js

    urls: list[str] = []

    def publish(text: str) -> str:
        urls.append(js.URL.createObjectURL(js.Blob.new(to_js([text]), type="text/javascript")))
        return urls[-1]

    try:
        return await _import(link(_WEB, _ENTRY, publish))
    finally:
        for url in urls:
            js.URL.revokeObjectURL(url)


async def _import_from_disk() -> Any:
    """Node cannot import a blob, so there the modules pass through a temporary folder."""
    import js

    files, system, urls = (js.process.getBuiltinModule(name) for name in ("fs", "os", "url"))
    folder = files.mkdtempSync(f"{system.tmpdir()}/onnxide-")

    def publish(text: str) -> str:
        path = f"{folder}/{files.readdirSync(folder).length}.mjs"
        files.writeFileSync(path, text)
        return str(urls.pathToFileURL(path).href)

    try:
        return await _import(link(_WEB, _ENTRY, publish))
    finally:
        files.rmSync(folder, recursive=True)
