"""The GPU that sessions run on."""

from __future__ import annotations

import operator
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from onnxide import dtypes
from onnxide.errors import InputError
from onnxide.onnx_io import feeds
from onnxide.onnx_io.ir import ValueInfo
from onnxide.runtime import bridge, pictures, transport, values
from onnxide.runtime.tensor import Tensor, flush_released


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
        weakref.finalize(self, bridge.later, partial(_release, handle)).atexit = False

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

    @property
    def gpu_device(self) -> Any:
        """JavaScript's GPUDevice, or None if Python is not in its thread."""
        return bridge.gpu_device(self.handle)

    async def from_image(
        self,
        source: Any,
        *,
        width: int | None = None,
        height: int | None = None,
        fit: str = "fill",
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        layout: str = "nchw",
        type: Any = "float32",
    ) -> Tensor:
        """A picture as a kept tensor: by default RGB in 0..1, shaped [1, 3, height, width].

        `source` is an image, canvas, video or frame of the page's, the bytes of a picture file, or
        a uint8 array of height by width by channels.
        """
        options = pictures.plain(
            width=width, height=height, fit=fit, mean=mean, std=std, layout=layout
        )
        blob, size = pictures.picture(source)
        options["type"] = _element_type(type).name
        return await self._keep("fromImage", blob, size=size, options=options)

    async def tensor(
        self,
        data: Any = None,
        *,
        type: Any = None,
        dims: Sequence[int] | None = None,
        gpu_buffer: Any = None,
    ) -> Tensor:
        """A kept tensor with a copy of `data`, or of a GPUBuffer, which needs `type` and `dims`."""
        dtype = None if type is None else _element_type(type)
        if data is None and gpu_buffer is not None and dtype and dims is not None:
            buffer = pictures.page_object(gpu_buffer, "gpu_buffer", "GPUBuffer")
            shape = pictures.plain(dims=dims)
            return await self._keep("tensorOfBuffer", buffer, type=dtype.name, **shape)
        if data is None or gpu_buffer is not None:
            raise InputError("a tensor needs data, or else a gpu_buffer with its type and dims")
        array = feeds.clean(ValueInfo("data", dtype, None), "data", data)
        if not isinstance(array, np.ndarray):
            raise InputError("data must be an array, or numbers")
        found = dtypes.from_numpy(array.dtype)
        if found is not (dtype or found) or found is dtypes.STRING:
            raise InputError(f"data must hold {dtype or 'numbers'}, not {found}")
        try:
            array = array if dims is None else array.reshape(dims)
        except (TypeError, ValueError) as error:
            raise InputError(f"dims do not fit the data: {error}") from None
        packed = dtypes.pack(array)
        return await self._keep("tensorOfBytes", packed, type=found.name, dims=array.shape)

    async def _keep(self, method: str, blob: Any, **message: Any) -> Tensor:
        flush_released()  # The last frame's buffer serves this one.
        pictures.provide_shaders()
        tensor: Tensor = await bridge.start(
            method,
            {"device": self.handle, **message},
            [blob],
            on_reply=lambda reply, _: values.revive([reply], [])[0],
        )
        return tensor

    def destroy(self) -> None:
        """Free everything on the device. Its runs raise `DeviceLostError`."""
        bridge.ask("destroyDevice", device=self.handle)

    def __repr__(self) -> str:
        name = " ".join(filter(None, (self.info["vendor"], self.info["architecture"])))
        return f"<onnxide.Device {name}>"

    def _repr_html_(self) -> str:
        from onnxide import display

        return display.device_html(self)


def _element_type(given: Any) -> dtypes.DType:
    """By its name, or as NumPy has it."""
    if isinstance(given, str) and given in dtypes.BY_NAME:
        return dtypes.BY_NAME[given]
    try:
        return dtypes.from_numpy(np.dtype(given))
    except TypeError:
        raise InputError(f"type must be an element type, not {given!r}") from None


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


def _release(id: int) -> None:
    flush_released()
    bridge.ask("releaseDevice", device=id)


_sharing = threading.Lock()
_shared: weakref.WeakValueDictionary[int, Device] = weakref.WeakValueDictionary()
_newest: list[Device] = []
"""Keeps the default device while no session is open."""


def shared_device(handle: int) -> Device:
    """The default device, or one that was until it was lost."""
    with _sharing:  # A second object for it would release it when dropped.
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
