"""Unpacks a seldom used package when it is first imported. The bundle has it in support.tgz."""

from __future__ import annotations

import importlib
import json
import sys
import zlib
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from pyodide.ffi import JsException, to_js

_SITE = Path(__file__).parent


class Finder:
    """Comes last on `sys.meta_path`, so a package that the user installed is found before it."""

    def __init__(self, install: Callable[..., None]) -> None:
        self._install = install
        listed = json.loads(Path(__file__).with_suffix(".json").read_text())
        self._archives = {name: archive for archive, names in listed.items() for name in names}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._archives:
            return None
        try:
            self._install(self._archives[name], _inflate)
        except JsException as error:
            raise _download_error(name, error.message) from None
        importlib.invalidate_caches()
        # `path` will not do: the rest of a package of the standard library is in a zip file.
        return PathFinder.find_spec(name, [str(_SITE.joinpath(*name.split(".")[:-1]))])


def _inflate(data: Any) -> Any:
    return to_js(zlib.decompress(data.to_bytes(), wbits=31))


def _download_error(name: str, reason: str) -> ImportError:
    from onnxide.errors import LoadError

    class DownloadError(LoadError, ImportError):
        pass

    return DownloadError(f"{name} is downloaded separately, and {reason}")


def register(install: Callable[..., None]) -> None:
    sys.meta_path.append(Finder(install))
