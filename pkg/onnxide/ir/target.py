"""The device that a plan is compiled for."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from onnxide.errors import InputError
from onnxide.ir.tuning import TUNINGS, Tuning

DEFAULT_LIMITS = {
    "maxStorageBuffersPerShaderStage": 8,
    "maxStorageBufferBindingSize": 128 << 20,
    "maxBufferSize": 256 << 20,
    "maxComputeWorkgroupStorageSize": 16 << 10,
    "maxComputeInvocationsPerWorkgroup": 256,
    "maxComputeWorkgroupsPerDimension": 65535,
}


@dataclass(frozen=True)
class Target:
    """All that the compiler knows of a device. The default is what every GPU offers."""

    limit_items: tuple[tuple[str, int], ...] = tuple(sorted(DEFAULT_LIMITS.items()))
    features: frozenset[str] = frozenset()
    """WebGPU features and WGSL language features that shaders may use."""
    subgroup_sizes: tuple[int, int] | None = None
    """The least and the most threads in a subgroup, if the device has subgroups."""
    matrix_fragment: tuple[int, ...] | None = None
    """The sizes of a subgroup matrix, if the device has those."""
    tuning: Tuning = TUNINGS["discrete"]

    @classmethod
    def of(
        cls,
        limits: Mapping[str, int] = DEFAULT_LIMITS,
        features: Iterable[str] = (),
        info: Mapping[str, Any] | None = None,
    ) -> Target:
        """The target for a device, from its adapter's description."""
        info, features = info or {}, frozenset(features)
        sizes = info.get("subgroupMinSize"), info.get("subgroupMaxSize")
        fragment = info.get("subgroupMatrix")
        return cls(
            tuple(sorted(limits.items())),
            features,
            (sizes[0], sizes[1]) if "subgroups" in features and sizes[0] and sizes[1] else None,
            tuple(fragment) if fragment else None,
            _tuning(info),
        )

    @cached_property
    def limits(self) -> Mapping[str, int]:
        return dict(self.limit_items)

    @cached_property
    def bindings(self) -> int:
        return self.limits["maxStorageBuffersPerShaderStage"]

    @cached_property
    def shared_bytes(self) -> int:
        return self.limits["maxComputeWorkgroupStorageSize"]

    @cached_property
    def threads(self) -> int:
        """The workgroup size of kernels that have no reason for another."""
        return min(256, 1 << (self.limits["maxComputeInvocationsPerWorkgroup"].bit_length() - 1))

    @cached_property
    def wide_threads(self) -> int:
        """The workgroup size of kernels that have few workgroups, and wait on memory."""
        allowed = self.limits["maxComputeInvocationsPerWorkgroup"] >= 512
        return 512 if allowed and self.shared_bytes >= 16 << 10 else self.threads

    @cached_property
    def page_bytes(self) -> int:
        """A buffer larger than this is split over several bindings."""
        limit = min(self.limits["maxStorageBufferBindingSize"], self.limits["maxBufferSize"])
        return 1 << (min(limit, 1 << 30).bit_length() - 1)

    @cached_property
    def packs_dots(self) -> bool:
        """Whether to multiply bytes four at a time."""
        return self.tuning.packed_dot and "packed_4x8_integer_dot_product" in self.features

    @cached_property
    def subgroup(self) -> int:
        """How many neighbouring threads can exchange values in registers, or 0.

        WGSL leaves open which threads form a subgroup. Those of one fixed size are neighbours.
        """
        least, most = self.subgroup_sizes or (0, 0)
        return least if least == most else 0

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """It is part of every cache key, so it is hashed far more often than it is made."""
        return hash((self.limit_items, self.features, self.subgroup_sizes, self.tuning))


def _kind(info: Mapping[str, Any]) -> str:
    """WebGPU does not say whether a GPU is integrated, so its maker has to tell."""
    vendor, architecture = (
        str(info.get(name) or "").lower() for name in ("vendor", "architecture")
    )
    if info.get("isFallbackAdapter"):
        return "software"
    if vendor in ("arm", "qualcomm", "img-tec", "samsung", "broadcom", "huawei"):
        return "mobile"
    is_arc = architecture.endswith(("hp", "hpg"))
    return "integrated" if vendor == "apple" or (vendor == "intel" and not is_arc) else "discrete"


def _tuning(info: Mapping[str, Any]) -> Tuning:
    name = os.environ.get("ONNXIDE_TUNING") or _kind(info)
    if name not in TUNINGS:
        raise InputError(f"ONNXIDE_TUNING is {name!r}, not one of {', '.join(TUNINGS)}")
    return TUNINGS[name]
