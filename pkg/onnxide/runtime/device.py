"""The GPU that sessions run on."""

from __future__ import annotations

import asyncio
import operator
import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple

from onnxide.errors import InputError
from onnxide.runtime import bridge, transport
from onnxide.runtime.tensor import flush_released


class Memory(NamedTuple):
    """GPU bytes that onnxide holds on a device."""

    live: int
    """All buffers that exist now."""
    idle: int
    """The part of `live` that only waits to be used again."""
    peak: int


class Device:
    """A WebGPU device. Get one from `request_device`."""

    def __init__(self, handle: int) -> None:
        described = bridge.ask("describeDevice", device=handle)
        self.handle = handle
        self.limits: Mapping[str, int] = MappingProxyType(described["limits"])
        self.features: frozenset[str] = frozenset(described["features"])
        self.info: dict[str, Any] = described["info"]
        weakref.finalize(self, _release_soon, handle).atexit = False

    def _state(self) -> dict[str, Any]:
        flush_released()
        state: dict[str, Any] = bridge.ask("deviceState", device=self.handle)
        return state

    def _counters(self) -> dict[str, int]:
        return dict(self._state()["counters"])

    @property
    def lost(self) -> bool:
        return bool(self._state()["lost"])

    def memory(self) -> Memory:
        state = self._state()
        return Memory(state["bytes"], state["idleBytes"], state["peakBytes"])

    def destroy(self) -> None:
        """Free everything on the device. Its runs raise `DeviceLostError`."""
        bridge.ask("destroyDevice", device=self.handle)

    def __repr__(self) -> str:
        name = " ".join(filter(None, (self.info["vendor"], self.info["architecture"])))
        return f"<onnxide.Device {name}>"

    def _repr_html_(self) -> str:
        from onnxide import display

        return display.device_html(self)


async def request_device(
    *, limits: Mapping[str, int] | None = None, features: Iterable[str] | None = None
) -> Device:
    """A new device, with the adapter's highest limits and every useful feature.

    `limits` caps what the compiler may use, also below WebGPU's defaults. `features` lists the
    only ones to use.
    """
    if isinstance(features, str):
        raise InputError("features must be a list of names, not one string")
    try:
        request = {
            "limits": None if limits is None else {k: operator.index(v) for k, v in limits.items()},
            "features": None if features is None else [str(name) for name in features],
        }
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError("limits must map names to numbers, and features list names") from error
    await transport.connect()
    handle, _ = await bridge.call("requestDevice", request)
    return Device(handle)


def _release_soon(id: int) -> None:
    """The collector can strike in the middle of a bridge call, so wait for the event loop."""

    def release() -> None:
        flush_released()
        bridge.ask("releaseDevice", device=id)

    with suppress(RuntimeError):  # There is no event loop.
        asyncio.get_running_loop().call_soon(release)


_shared: weakref.WeakValueDictionary[int, Device] = weakref.WeakValueDictionary()
_newest: list[Device] = []
"""Keeps the default device while no session is open."""


def shared_device(handle: int) -> Device:
    """The default device, or one that was until it was lost."""
    device = _shared.get(handle)
    if device is None:
        device = _shared[handle] = Device(handle)
        if not device.lost:
            _newest[:] = [device]
    return device


async def default_device() -> Device:
    """The device that sessions share unless given one. A lost one is replaced."""
    if _newest and not _newest[0].lost:
        return _newest[0]
    await transport.connect()
    handle, _ = await bridge.call("defaultDevice", {})
    return shared_device(handle)
