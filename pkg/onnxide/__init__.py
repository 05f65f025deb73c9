"""An ONNX runtime that compiles models to WebGPU, for Python in the browser."""

from onnxide.comparing import compare
from onnxide.errors import (
    ClosedError,
    DeviceError,
    DeviceLostError,
    Error,
    InputError,
    InternalError,
    LimitError,
    LoadError,
    ModelError,
    UnsupportedError,
)
from onnxide.runtime.browser import cached_files, clear_cache, support
from onnxide.runtime.device import Device, request_device
from onnxide.runtime.generation import GenerationState, generate
from onnxide.runtime.session import Session, load
from onnxide.runtime.tensor import Tensor

__version__ = "0.1.0"

__all__ = [
    "ClosedError",
    "Device",
    "DeviceError",
    "DeviceLostError",
    "Error",
    "GenerationState",
    "InputError",
    "InternalError",
    "LimitError",
    "LoadError",
    "ModelError",
    "Session",
    "Tensor",
    "UnsupportedError",
    "cached_files",
    "clear_cache",
    "compare",
    "generate",
    "load",
    "request_device",
    "support",
]
