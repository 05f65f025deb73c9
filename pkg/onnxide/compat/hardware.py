"""What scripts say about allocators and devices. It is accepted: there is only ever WebGPU."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

PROVIDERS = ("WebGpuExecutionProvider", "CPUExecutionProvider")


class Choice(enum.IntEnum):
    """It prints with its name, as the enumerations of a native module do."""

    __str__ = enum.Enum.__str__


class OrtAllocatorType(Choice):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(Choice):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtHardwareDeviceType(Choice):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtExecutionProviderDevicePolicy(Choice):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


class OrtArenaCfg:
    def __init__(self, *settings: object) -> None:
        self.settings = settings


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    ep_name: str
    device: OrtHardwareDevice
    ep_vendor: str = "onnxide"
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_options: dict[str, str] = field(default_factory=dict)


def get_ep_devices() -> list[OrtEpDevice]:
    kinds = (OrtHardwareDeviceType.GPU, OrtHardwareDeviceType.CPU)
    return [OrtEpDevice(name, OrtHardwareDevice(kind)) for name, kind in zip(PROVIDERS, kinds)]
