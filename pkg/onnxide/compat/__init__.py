"""onnxruntime's Python interface, so that existing scripts run. See docs/drop-in.md.

`import onnxide.compat as ort` changes one script, and `install()` every `import onnxruntime`.
"""

from __future__ import annotations

import onnxide
from onnxide.compat.binding import IOBinding
from onnxide.compat.descriptions import ModelMetadata, NodeArg
from onnxide.compat.errors import (
    DeviceReset,
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    RuntimeException,
)
from onnxide.compat.errors import NotImplemented as NotImplemented
from onnxide.compat.hardware import (
    PROVIDERS,
    OrtAllocatorType,
    OrtArenaCfg,
    OrtEpDevice,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    OrtMemoryInfo,
    OrtMemType,
    get_ep_devices,
)
from onnxide.compat.installing import VERSION, install
from onnxide.compat.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from onnxide.compat.session import InferenceSession, set_seed
from onnxide.compat.values import OrtDevice, OrtValue

__version__ = version = VERSION
package_name = "onnxruntime"
cuda_version = ""
SessionIOBinding = IOBinding

# `NotImplemented` is left out, as `import *` would hide Python's own.
__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelMetadata",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotFound",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionIOBinding",
    "SessionOptions",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "has_collective_ops",
    "install",
    "preload_dlls",
    "print_debug_info",
    "register_execution_provider_library",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]


def get_available_providers() -> list[str]:
    return list(PROVIDERS)


get_all_providers = get_available_providers


def get_device() -> str:
    return "GPU"


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"onnxide {onnxide.__version__}, with the interface of onnxruntime {VERSION}"


def print_debug_info() -> None:
    print(get_build_info())


def has_collective_ops() -> bool:
    return False


def _no_meaning_here(*arguments: object, **named: object) -> None:
    """onnxide has no log, telemetry, thread pool, arena or native library."""


set_default_logger_severity = set_default_logger_verbosity = _no_meaning_here
enable_telemetry_events = disable_telemetry_events = _no_meaning_here
set_global_thread_pool_sizes = preload_dlls = set_default_logger_callback = _no_meaning_here
create_and_register_allocator = create_and_register_allocator_v2 = _no_meaning_here
register_execution_provider_library = unregister_execution_provider_library = _no_meaning_here
