"""What the trace in progress knows. Tracing never awaits, so there is one at a time."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from onnxide.compiler.sizes import Expr

DEFAULT_LIMITS = {
    "maxStorageBuffersPerShaderStage": 8,
    "maxStorageBufferBindingSize": 128 << 20,
    "maxBufferSize": 256 << 20,
    "maxComputeWorkgroupStorageSize": 16 << 10,
    "maxComputeInvocationsPerWorkgroup": 256,
    "maxComputeWorkgroupsPerDimension": 65535,
}


@dataclass(frozen=True)
class Options:
    """The device that a plan is for, and the user's choices."""

    limits: Mapping[str, int] = field(default_factory=lambda: DEFAULT_LIMITS)
    features: frozenset[str] = frozenset()
    """WebGPU features and WGSL language features that shaders may use."""
    info: Mapping[str, Any] = field(default_factory=dict)
    """The adapter's description, with `subgroupMinSize` and `subgroupMaxSize`."""
    cpu_fallback: bool = True
    emulate_f16: bool = True
    split_k: str = "two-pass"
    fuse: bool = True

    @cached_property
    def _memos(self) -> dict[Any, Any]:
        return {}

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
    def software(self) -> bool:
        """Whether the adapter runs on the CPU, and so takes the kernels of kernels/software.py."""
        return bool(self.info.get("isFallbackAdapter"))

    @cached_property
    def page_bytes(self) -> int:
        """A buffer larger than this is split over several bindings."""
        limit = min(self.limits["maxStorageBufferBindingSize"], self.limits["maxBufferSize"])
        return 1 << (min(limit, 1 << 30).bit_length() - 1)


@dataclass
class Context:
    options: Options
    values: dict[Expr, Any] = field(default_factory=dict)
    """The present value of each symbol, and of expressions that were evaluated."""
    guards: dict[Expr, bool] = field(default_factory=dict)
    """Conditions that the path so far relies on, in order."""
    interned: dict[Any, Any] = field(default_factory=dict)
    constants: dict[Any, Any] = field(default_factory=dict)
    """Interned tensors that are the same in every run. They outlive the trace."""
    origin: str = ""
    """The name of the node being traced."""
    subject: Any = ""
    """Describes that node when formatted, for errors that the GPU finds later."""
    subjects: dict[str, Any] = field(default_factory=dict)
    """That of every node so far, by name, for errors in lowering."""
    kept: frozenset[int] = frozenset()
    """Positions of that node's outputs which stay on the GPU to be fed back."""
    placements: list[Any] = field(default_factory=list)
    """Where each node of this segment runs."""


_F = TypeVar("_F", bound=Callable[..., Any])
_active: list[Context] = []
_MANY_OBJECTS = 10_000


def current() -> Context:
    return _active[-1]


def options() -> Options:
    return _active[-1].options


def per_options(function: _F) -> _F:
    """Remember a function of its positional arguments and of `options()`, for the session.

    It must not look at present values, leave guards or make tensors.
    """

    @wraps(function)
    def remembered(*arguments: Any) -> Any:
        memos, key = options()._memos, (function, *arguments)
        if key not in memos:
            memos[key] = function(*arguments)
        return memos[key]

    return cast("_F", remembered)


def is_tracing() -> bool:
    return bool(_active)


@contextmanager
def tracing(context: Context) -> Iterator[Context]:
    # A trace allocates much and frees little, so the cycle collector would only walk it over again.
    collecting = gc.isenabled()
    gc.disable()
    _active.append(context)
    try:
        yield context
    finally:
        _active.pop()
        if collecting:
            _promote_young_objects()
            gc.enable()


def _promote_young_objects() -> None:
    """Move a large trace's objects to the oldest generation, with no walk to find them alive."""
    if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
