"""Standing in for the package `onnxruntime`, for libraries that import it themselves."""

from __future__ import annotations

import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

VERSION = "1.32.0"
"""Of the onnxruntime that the tests hold this interface to."""

_CAPI = ("_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection")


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
    sys.meta_path.insert(0, _Metadata())


def _module(parent: ModuleType, name: str, contents: dict[str, Any]) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents, __spec__=ModuleSpec(name, None))
    setattr(parent, name.rpartition(".")[2], module)
    return module


class _Metadata:
    """Makes it count as installed: libraries ask for its version, and micropip would fetch it."""

    def find_spec(self, *ignored: object) -> None:
        return None

    def find_distributions(self, context: Any = None) -> list[Any]:
        from importlib.metadata import Distribution

        class Onnxruntime(Distribution):
            def read_text(self, filename: str) -> str | None:
                fields = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {VERSION}\n"
                return fields if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                raise NotImplementedError("it has no files")

        return [Onnxruntime()] if getattr(context, "name", None) == "onnxruntime" else []
