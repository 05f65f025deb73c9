"""onnxruntime's Python interface, so that existing scripts run: `import onnxide.compat as ort`.

Its calls block, which Pyodide can do only through JavaScript Promise Integration (JSPI).
`InferenceSession.create` and `run_async` work everywhere.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Self, TypeVar

import onnxide
from onnxide import dtypes
from onnxide.errors import UnsupportedError
from onnxide.runtime.reports import ValueInfo

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

_Result = TypeVar("_Result")

# Where ONNX's name for an element type is not NumPy's without its underscores.
_TYPE_NAMES = {"float32": "float", "float64": "double"}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions(SimpleNamespace):
    """Takes any setting and ignores it: threads, arenas and log levels have no meaning here."""

    def add_session_config_entry(self, key: str, value: str) -> None:
        pass


class RunOptions(SimpleNamespace):
    """Takes any setting and ignores it."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def get_available_providers() -> list[str]:
    return ["WebGpuExecutionProvider", "CPUExecutionProvider"]


def get_device() -> str:
    return "GPU"


def set_default_logger_severity(severity: int) -> None:
    """Does nothing: onnxide raises errors and logs none."""


class InferenceSession:
    """A model on the GPU, whichever `providers` are named. `session` is the onnxide session."""

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: SessionOptions | None = None,
        providers: object = None,
        provider_options: object = None,
        **ignored: object,
    ) -> None:
        instead = "session = await InferenceSession.create(model)"
        self.session = _block(lambda: onnxide.load(path_or_bytes), instead)

    @classmethod
    async def create(cls, path_or_bytes: Any, *ignored: object, **also_ignored: object) -> Self:
        """The constructor, without blocking."""
        created = cls.__new__(cls)
        created.session = await onnxide.load(path_or_bytes)
        return created

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs in the order given, or all of them for `None`."""
        instead = "outputs = await session.run_async(None, feeds)"
        return _block(lambda: self.run_async(output_names, input_feed), instead)

    async def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """`run`, without blocking. Unlike onnxruntime's, it is awaited and takes no callback."""
        outputs = await self.session.run(input_feed, outputs=output_names or None)
        return [outputs[name] for name in output_names or outputs]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(value) for value in self.session.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(value) for value in self.session.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        fields = dict(self.session.metadata)
        return ModelMetadata(custom_metadata_map=dict(fields.pop("props", {})), **fields)

    def get_providers(self) -> list[str]:
        return get_available_providers()


def _node_arg(value: ValueInfo) -> NodeArg:
    element = "undefined" if value.dtype is None else dtypes.from_numpy(value.dtype).name
    kind = f"tensor({_TYPE_NAMES.get(element, element.replace('_', ''))})"
    kind = f"seq({kind})" if value.sequence else kind
    kind = f"optional({kind})" if value.optional else kind
    shape = () if value.sequence or value.shape is None else value.shape
    return NodeArg(value.name, kind, [None if size == "?" else size for size in shape])


def _block(start: Callable[[], Coroutine[Any, Any, _Result]], instead: str) -> _Result:
    try:
        from pyodide.ffi import can_run_sync, run_sync
    except ImportError:
        reason = "this Python is not Pyodide"
    else:
        if can_run_sync():
            result: _Result = run_sync(start())
            return result
        reason = "that takes a browser with JSPI, and code started by runPythonAsync"
    raise UnsupportedError(f"cannot wait for the GPU here: {reason}. Use `{instead}`.")
