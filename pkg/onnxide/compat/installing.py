"""Standing in for the package `onnxruntime`, for libraries that import it themselves."""

from __future__ import annotations

import sys
import warnings
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

VERSION = "1.32.0"
"""Of the onnxruntime that the tests hold this interface to."""

_CAPI = ("_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection")
_TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")
"""The real package's subpackages of plain Python. Libraries import them, if only for a helper."""


def install() -> None:
    """From now on, `import onnxruntime` gives `onnxide.compat`."""
    compat = sys.modules["onnxide.compat"]
    present = sys.modules.get("onnxruntime")
    if present is compat:
        return
    if present is not None:
        warnings.warn(
            "onnxruntime was imported before onnxide.compat.install(): "
            "the code that imported it stays on it",
            RuntimeWarning,
            stacklevel=2,
        )
    for name in [name for name in sys.modules if name.startswith("onnxruntime.")]:
        del sys.modules[name]
    sys.modules["onnxruntime"] = compat
    # Libraries take the exception classes from these.
    capi = _module(compat, "onnxruntime.capi", {"__path__": []})
    public = {name: x for name, x in vars(compat).items() if not name.startswith("_")}
    for name in _CAPI:
        _module(capi, f"onnxruntime.capi.{name}", public)
    sys.meta_path.insert(0, _Finder())
    vars(compat)["__getattr__"] = _tool


def _tool(name: str) -> ModuleType:
    """`from onnxruntime import x` would look for the submodule under this package's own name."""
    if name not in _TOOLS:
        raise AttributeError(f"onnxide, in place of onnxruntime, has no {name!r}")
    try:
        return import_module(f"onnxruntime.{name}")
    except ModuleNotFoundError as error:
        raise AttributeError(str(error)) from error


def _module(parent: ModuleType, name: str, contents: dict[str, Any]) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents, __spec__=ModuleSpec(name, None))
    setattr(parent, name.rpartition(".")[2], module)
    return module


class _Finder:
    """Makes it count as installed: libraries ask for its version, and micropip would fetch it."""

    def find_spec(self, name: str, *ignored: object) -> ModuleSpec | None:
        package, _, part = name.partition(".")
        if package != "onnxruntime" or part not in _TOOLS:
            return None
        real = PathFinder.find_spec(package)
        found = real and PathFinder.find_spec(name, real.submodule_search_locations or [])
        if not found:
            message = f"{name} is a tool of onnxruntime's own: install onnxruntime beside onnxide"
            raise ModuleNotFoundError(message, name=name)
        return found

    def find_distributions(self, context: Any = None) -> list[Any]:
        from importlib.metadata import Distribution

        class Onnxruntime(Distribution):
            def read_text(self, filename: str) -> str | None:
                fields = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {VERSION}\n"
                return fields if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                raise NotImplementedError("it has no files")

        return [Onnxruntime()] if getattr(context, "name", None) == "onnxruntime" else []
