"""`OrtValue`: an array on the host, or a tensor that stays on the GPU."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from onnxide import dtypes
from onnxide.compat.blocking import block, translating
from onnxide.compat.descriptions import tensor_type
from onnxide.compat.errors import invalid
from onnxide.dtypes import Array, DType
from onnxide.runtime.device import default_device
from onnxide.runtime.tensor import Tensor

# WebGPU has no addresses. These stand for them, and are odd, so that no real one is among them.
_addresses = itertools.count(1, 2)
_by_address: weakref.WeakValueDictionary[int, OrtValue] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class OrtDevice:
    name: str
    id: int

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        return cls(ort_device_name, device_id)

    def device_id(self) -> int:
        return self.id

    def device_type(self) -> int:
        return int(is_gpu(self.name))


class OrtValue:
    """On the device "cpu" it shares its array's memory. Any other name means the GPU."""

    def __init__(self, value: Any, device: str = "cpu") -> None:
        self.value = value
        """An array, an `onnxide.Tensor`, a list of those, a map, or None."""
        self._device = device.lower()
        self._address = 0

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        array = np.asarray(numpy_obj, order="C")
        return cls(_uploaded(array) if is_gpu(device_type) else array, device_type)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        return cls(np.asarray(data, order="C").view(dtypes.from_onnx(onnx_element_type).numpy))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype(element_type).numpy), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        tensor = self._tensor()
        if isinstance(tensor, Tensor):
            return block(lambda: translating(tensor.numpy()), "await ortvalue.value.numpy()")
        return tensor

    def update_inplace(self, data: Array | OrtValue) -> None:
        self.assign(data.value if isinstance(data, OrtValue) else np.asarray(data))

    def assign(self, given: Array | Tensor) -> None:
        """Kept tensors never change, so on the GPU it takes a new one in place of its own."""
        own = self._tensor()
        if given.dtype != own.dtype or math.prod(given.shape) != math.prod(own.shape):
            raise invalid(
                f"the OrtValue is {own.dtype}{list(own.shape)}, "
                f"but {given.dtype}{list(given.shape)} came",
                RuntimeError,
            )
        if isinstance(own, Tensor) and isinstance(given, Tensor) and given.shape == own.shape:
            self.value = given
            return
        array = OrtValue(given).numpy().reshape(own.shape)
        if isinstance(own, Tensor):
            self.value = _uploaded(array)
        else:
            own[...] = array

    def data_ptr(self) -> int:
        """On the GPU, a number that means something only to `IOBinding`."""
        tensor = self._tensor()
        if not isinstance(tensor, Tensor):
            return int(tensor.__array_interface__["data"][0])
        self._address = self._address or next(_addresses)
        _by_address[self._address] = self
        return self._address

    def device_name(self) -> str:
        return self._device

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence():
            return (
                f"seq({OrtValue(self.value[0]).data_type() if self.value else tensor_type(None)})"
            )
        return tensor_type(dtypes.from_numpy(self._tensor().dtype))

    def element_type(self) -> int:
        tensor = self.value[0] if self.is_tensor_sequence() and self.value else self._tensor()
        return dtypes.from_numpy(tensor.dtype).code

    def tensor_size_in_bytes(self) -> int:
        tensor = self._tensor()
        return (math.prod(tensor.shape) * dtypes.from_numpy(tensor.dtype).bits + 7) // 8

    def has_value(self) -> bool:
        return self.value is not None

    def is_tensor(self) -> bool:
        return isinstance(self.value, (np.ndarray, Tensor))

    def is_tensor_sequence(self) -> bool:
        return isinstance(self.value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The host: what leaves this way is read back.

    def _tensor(self) -> Array | Tensor:
        if not isinstance(self.value, (np.ndarray, Tensor)):
            raise invalid("this OrtValue holds no tensor", RuntimeError)
        return self.value


def is_gpu(device_type: str) -> bool:
    return device_type.lower() != "cpu"


def at_address(device: str, element_type: Any, shape: Sequence[int], address: int) -> OrtValue:
    dtype, shape = _dtype(element_type), tuple(map(int, shape))
    if not math.prod(shape):
        return OrtValue.ortvalue_from_shape_and_type(shape, dtype.numpy, device)
    if is_gpu(device):
        found = _by_address.get(address)
        if found is None:
            raise invalid(
                "that pointer is not the data_ptr() of a live OrtValue on the GPU, "
                "and WebGPU cannot reach another library's memory"
            )
        if (found.element_type(), found.shape()) != (dtype.code, list(shape)):
            raise invalid(
                f"that pointer is to {found.data_type()}{found.shape()}, "
                f"not {tensor_type(dtype)}{list(shape)}"
            )
        return found
    if not address or address in _by_address or dtype.bits < 8:
        raise invalid(f"that is no pointer to {dtype} on the host")
    import ctypes

    memory = (ctypes.c_char * (math.prod(shape) * dtype.bits // 8)).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype.numpy).reshape(shape))


def _dtype(given: Any) -> DType:
    """From ONNX's number for it, or from what NumPy takes."""
    return dtypes.from_onnx(given) if isinstance(given, int) else dtypes.from_numpy(np.dtype(given))


def _uploaded(array: Array) -> Tensor:
    async def upload() -> Tensor:
        return await (await default_device()).tensor(array)

    return block(lambda: translating(upload()), "OrtValue(await device.tensor(array), 'webgpu')")
