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
from onnxide.runtime import bridge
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

    def __init__(self, id: int) -> None:
        described = bridge.ask("describeDevice", device=id)
        self._id = id
        self.limits: Mapping[str, int] = MappingProxyType(described["limits"])
        self.features: frozenset[str] = frozenset(described["features"])
        self.info: dict[str, Any] = described["info"]

    @classmethod
    async def _adopt(cls, id: int) -> Device:
        await bridge.connect()
        return cls(id)

    def _state(self) -> dict[str, Any]:
        flush_released()
        state: dict[str, Any] = bridge.ask("deviceState", device=self._id)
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
        bridge.ask("destroyDevice", device=self._id)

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
    id, _ = await bridge.call("requestDevice", request)
    device = Device(id)
    weakref.finalize(device, _release_soon, id).atexit = False
    return device


def _release_soon(id: int) -> None:
    """The collector can strike in the middle of a bridge call, so wait for the event loop."""

    def release() -> None:
        flush_released()
        bridge.ask("releaseDevice", device=id)

    with suppress(RuntimeError):  # There is no event loop.
        asyncio.get_running_loop().call_soon(release)


_default: asyncio.Future[Device] | None = None


def _is_spent(request: asyncio.Future[Device]) -> bool:
    if not request.done():
        return False
    return request.cancelled() or request.exception() is not None or request.result().lost


async def default_device() -> Device:
    """The device that sessions share unless given one. A lost one is replaced."""
    global _default
    if _default is None or _is_spent(_default):
        _default = asyncio.ensure_future(request_device())
    return await asyncio.shield(_default)
