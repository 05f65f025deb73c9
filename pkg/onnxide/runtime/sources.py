"""The many forms that a model or a data file may be given in, reduced to four."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from onnxide.dtypes import Array
from onnxide.errors import InputError, LoadError
from onnxide.onnx_io import external

_URL = re.compile(r"(?i)\s*(https?://|blob:|data:)")
_SCHEME = re.compile(r"(?i)\s*([a-z][\w+.-]+)://")
_MAX_RETAINED_BYTES = 64 << 20
_DATA_FILE = "the data file"


@dataclass(frozen=True)
class Source:
    """Exactly one of `url`, `path`, `data` and `js_object` is set."""

    name: str
    """What errors call it."""
    role: str = ""
    """What goes before a URL or a File's name in errors."""
    url: str | None = None
    path: Path | None = None
    data: memoryview | None = None
    js_object: Any = None

    @property
    def in_python(self) -> bool:
        return self.path is not None or self.data is not None

    def size(self) -> int:
        if self.data is not None:
            return len(self.data)
        assert self.path is not None
        try:
            if not self.path.is_file():
                problem = "is not a file" if self.path.exists() else "was not found"
                raise LoadError(f"{self.name} {problem}")
            return self.path.stat().st_size
        except (OSError, ValueError) as error:
            raise LoadError(f"could not read {self.name}: {error}") from None

    def read(self, start: int, end: int) -> bytes:
        if self.data is not None:
            return bytes(self.data[start:end])
        assert self.path is not None
        try:
            with self.path.open("rb") as file:
                file.seek(start)
                return file.read(end - start)
        except OSError as error:
            raise LoadError(f"could not read {self.name}: {error}") from None


def model_source(given: Any) -> Source:
    if hasattr(given, "SerializeToString"):
        if type(given).__name__ != "ModelProto":
            raise InputError(f"expected an onnx.ModelProto, got a {type(given).__name__}")
        given = given.SerializeToString()
    return _source(given, "", "the model")


class Files:
    """The sources of one load. It reads those that only Python can, for the executor."""

    def __init__(self) -> None:
        self.js_objects: list[Any] = []
        self._held: list[Source] = []

    def describe(self, source: Source) -> dict[str, Any]:
        """`source` as web/bridge/python_files.js takes it."""
        described = {"role": source.role, "name": source.name}
        if source.url is not None:
            return described | {"url": source.url}
        if not source.in_python:
            self.js_objects.append(source.js_object)
            return described | {"object": len(self.js_objects) - 1}
        self._held.append(source)
        return described | {"index": len(self._held) - 1, "hasFolder": source.path is not None}

    def serve(self, message: dict[str, Any]) -> tuple[Any, list[Array]]:
        source = self._held[message["index"]]
        if message["method"] == "size":
            return source.size(), []
        if message["method"] == "read":
            return None, [np.frombuffer(source.read(message["start"], message["end"]), np.uint8)]
        assert source.path is not None
        path = external.beside(source.path, message["location"])
        if message["isUnique"] and not path.exists():
            # A file that was dropped on a page has lost its folder.
            bare = external.beside(source.path, path.name)
            path = bare if bare.exists() else path
        return self.describe(Source(f"{_DATA_FILE} {path}", path=path)), []


open_files: dict[int, Files] = {}
"""By session, while it loads or may have to load again."""


def data_source(name: str, given: Any) -> Source:
    return _source(given, _DATA_FILE, f"{_DATA_FILE} {name!r}")


def can_reread(source: Any, external_data: Mapping[str, Any] | None = None) -> bool:
    """Whether to keep `source`, and load it again when the device is lost.

    Not if its owner may change it, nor if that would pin much of a heap that never shrinks.
    """

    def stable(given: Any) -> bool:
        if isinstance(given, bytes):
            return len(given) <= _MAX_RETAINED_BYTES
        if is_js(given):
            return hasattr(given, "href") or hasattr(given, "arrayBuffer")
        return isinstance(given, (str, os.PathLike))

    others = external_data.values() if isinstance(external_data, Mapping) else ()
    return all(map(stable, (source, *others)))


def is_js(given: Any) -> bool:
    return type(given).__module__.startswith(("pyodide", "_pyodide"))


def _source(given: Any, role: str, name: str) -> Source:
    """`role` goes before a path or a URL in errors, and `name` stands for anything else."""
    if is_js(given):
        if not hasattr(given, "href"):
            return Source(name, role, js_object=given)
        given = str(given.href)
    if isinstance(given, os.PathLike) and _URL.match(str(given)):
        given = str(given)  # marimo's `notebook_location()` gives a path that is a URL.
    if isinstance(given, str):
        if given.lower().startswith("file://"):
            path = unquote(urlsplit(given).path)
            given = Path(path.removeprefix("/") if sys.platform == "win32" else path)
        elif not given:
            raise InputError(f"{name} is an empty string, not a URL or a path")
        elif _URL.match(given) or (sys.platform == "emscripten" and not os.path.exists(given)):
            # What is not in Python's file system may be beside the page.
            return Source(name, role, url=given)
        elif scheme := _SCHEME.match(given):  # The rest may hold a secret.
            raise LoadError(f"{name} is at a {scheme[1]}: URL, and only http(s) can be fetched")
    if isinstance(given, (str, os.PathLike)):
        return Source(f"{role} {os.fspath(given)}".strip(), path=Path(given))
    try:
        view = memoryview(given)
    except (TypeError, ValueError):
        kinds = "a URL, a path or bytes" if role else "a URL, a path, bytes or an onnx.ModelProto"
        raise InputError(f"{name} must be {kinds}, not {type(given).__name__}") from None
    # Whoever owns a writable buffer may change it while the load is under way.
    plain = view.readonly and view.c_contiguous and view.nbytes
    return Source(name, data=view.cast("B") if plain else memoryview(view.tobytes()))
