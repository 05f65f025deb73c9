"""The many forms that a model or a data file may be given in, reduced to four."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from onnxide.errors import InputError, LoadError
from onnxide.onnx_io import external

_URL = re.compile(r"(?i)https?://|blob:|data:")
_MAX_RETAINED_BYTES = 64 << 20


@dataclass(frozen=True)
class Source:
    """Exactly one of `url`, `path`, `data` and `js_object` is set."""

    name: str
    """What errors call it. The loader adds a URL to it."""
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


def data_source(
    location: str, locations: Collection[str], model: Source, given: Mapping[str, Any]
) -> Source:
    """Where the data file is that the model calls `location`, one of its `locations`."""
    role, name = "the data file", f"the data file {location!r}"
    if location in given:
        return _source(given[location], role, name)
    relative = external.confine(location)
    if relative in given:
        return _source(given[relative], role, name)
    # A file that was dropped on a page has lost its folder.
    base = posixpath.basename(relative)
    if base in given and sum(posixpath.basename(other) == base for other in locations) == 1:
        return _source(given[base], role, name)

    if model.path is not None:
        path = external.beside(model.path, location)
        return Source(f"{role} {path}", path=path)
    if model.url is not None and not model.url.lower().startswith(("blob:", "data:")):
        # Not where a redirect led: a hub sends each file to an address of its own.
        parts = urlsplit(model.url)
        folder = parts.path[: parts.path.rfind("/") + 1] or ("/" if parts.netloc else "")
        url = urlunsplit((parts.scheme, parts.netloc, folder + quote(relative), "", ""))
        return Source(role, url=url)
    others = f" (it has {sorted(given)})" if given else ""
    raise LoadError(
        f"{name} is missing: the model keeps weights there and has no folder to look in. "
        f"Give it as external_data={{{location!r}: ...}}{others}"
    )


def can_reread(source: Any, external_data: Mapping[str, Any] | None = None) -> bool:
    """Whether to keep `source`, and load it again when the device is lost.

    Not if its owner may change it, nor if that would pin much of a heap that never shrinks.
    """

    def stable(given: Any) -> bool:
        if isinstance(given, bytes):
            return len(given) <= _MAX_RETAINED_BYTES
        if _is_js(given):
            return hasattr(given, "href") or hasattr(given, "arrayBuffer")
        return isinstance(given, (str, os.PathLike))

    others = external_data.values() if isinstance(external_data, Mapping) else ()
    return all(map(stable, (source, *others)))


def _is_js(given: Any) -> bool:
    return type(given).__module__.startswith(("pyodide", "_pyodide"))


def _source(given: Any, role: str, name: str) -> Source:
    """`role` goes before a path or a URL in errors, and `name` stands for anything else."""
    if _is_js(given):
        if not hasattr(given, "href"):
            file_name = getattr(given, "name", None)
            return Source(f"{role} {file_name}".strip() if file_name else name, js_object=given)
        given = str(given.href)
    if isinstance(given, str):
        if given.lower().startswith("file://"):
            given = Path(unquote(urlsplit(given).path))
        elif not given:
            raise InputError(f"{name} is an empty string, not a URL or a path")
        elif _URL.match(given) or not os.path.exists(given):
            # What is not in Python's file system may be beside the page.
            return Source(role, url=given)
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
