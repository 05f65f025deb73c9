"""Outputs that stay on the GPU."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array, DType
from onnxide.errors import ClosedError
from onnxide.runtime import bridge, pictures

released: list[int] = []
"""Handles that Python has let go of. They travel with the next run, to save a call each."""
_FLUSH_SECONDS = 0.25
_flush_is_due = False


def take_released() -> list[int]:
    handles: list[int] = []
    try:
        while released:
            handles.append(released.pop())
    except IndexError:  # Another thread took the last.
        pass
    return handles[::-1]


def flush_released() -> None:
    if released:
        bridge.ask("releaseTensors", handles=take_released())


def _flush_soon() -> None:
    """In case no run follows."""
    global _flush_is_due

    def flush() -> None:
        global _flush_is_due
        _flush_is_due = False
        flush_released()

    _flush_is_due = True
    bridge.later(flush, _FLUSH_SECONDS)


class Tensor:
    """An immutable tensor on the GPU, from `session.run(..., keep=[...])`. It can be fed back."""

    __slots__ = ("__weakref__", "element_type", "handle", "shape")

    def __init__(self, handle: int, dtype: DType, shape: tuple[int, ...]) -> None:
        self.handle = handle
        self.element_type = dtype
        self.shape = shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element_type.numpy

    def open_handle(self) -> int:
        if not self.handle:
            raise ClosedError("the tensor was closed")
        return self.handle

    async def numpy(self) -> Array:
        """A copy of its elements."""
        _, (data,) = await bridge.call("readTensor", {"handle": self.open_handle()})
        return dtypes.unpack(data, self.element_type, self.shape)

    async def draw(
        self,
        canvas: Any,
        *,
        low: float | None = None,
        high: float | None = None,
        layout: str | None = None,
    ) -> None:
        """Show it on a canvas, which takes its size. It has 1, 3 or 4 channels, first or last."""
        options = pictures.plain(low=low, high=high, layout=layout)
        message = {"handle": self.open_handle(), "options": options}
        pictures.provide_shaders()
        await bridge.call("draw", message, [pictures.page_object(canvas, "canvas", "canvas")])

    async def copy_to(self, gpu_buffer: Any) -> None:
        """Copy it, in row-major order, to the start of a GPUBuffer of its device."""
        buffer = pictures.page_object(gpu_buffer, "gpu_buffer", "GPUBuffer")
        pictures.provide_shaders()
        await bridge.call("copyTo", {"handle": self.open_handle()}, [buffer])

    def close(self) -> None:
        """Free it without waiting for the collector: with the next run, or in a moment."""
        if self.handle:
            released.append(self.handle)
            self.handle = 0
            if not _flush_is_due:
                _flush_soon()

    __del__ = close

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise TypeError("this tensor is on the GPU; get an array with `await tensor.numpy()`")

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("this tensor is on the GPU; pickle `await tensor.numpy()` instead")

    def __repr__(self) -> str:
        state = "" if self.handle else ", closed"
        return f"<onnxide.Tensor {self.element_type}{list(self.shape)}{state}>"
