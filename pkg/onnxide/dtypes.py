"""Element types: how each is stored in a GPU buffer and what a shader computes it in."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from onnxide.errors import UnsupportedError

Array = np.ndarray[Any, np.dtype[Any]]

_WGSL = {"i64": "vec2<u32>", "u64": "vec2<u32>", "f64": "vec2<u32>"}


@dataclass(frozen=True, eq=False)
class DType:
    """One element type. There is one instance of each, so compare with `is`."""

    name: str
    """NumPy's name for it, or that of `ml_dtypes`."""
    code: int
    """Its `onnx.TensorProto.DataType`."""
    bits: int
    """The room that an element takes in a buffer. Elements fill a word from its low end."""
    kind: str
    """What shaders compute in: f32, i32, u32, bool, i64, u64 or f64. Empty if they cannot."""
    native: bool = True
    """Whether NumPy has the type without `ml_dtypes`."""

    @property
    def wgsl(self) -> str:
        """The WGSL type of a value."""
        return _WGSL.get(self.kind, self.kind)

    @property
    def is_float(self) -> bool:
        return self.kind in ("f32", "f64")

    @property
    def is_integer(self) -> bool:
        return self.kind in ("i32", "u32", "i64", "u64")

    @property
    def is_signed(self) -> bool:
        return self.kind in ("f32", "f64", "i32", "i64")

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.native:
            return np.dtype(object if self.name in ("string", "object") else self.name)
        import ml_dtypes

        found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, self.name))
        return found

    def __repr__(self) -> str:
        return self.name


FLOAT32 = DType("float32", 1, 32, "f32")
UINT8 = DType("uint8", 2, 8, "u32")
INT8 = DType("int8", 3, 8, "i32")
UINT16 = DType("uint16", 4, 16, "u32")
INT16 = DType("int16", 5, 16, "i32")
INT32 = DType("int32", 6, 32, "i32")
INT64 = DType("int64", 7, 64, "i64")
STRING = DType("string", 8, 0, "")
BOOL = DType("bool", 9, 8, "bool")
FLOAT16 = DType("float16", 10, 16, "f32")
FLOAT64 = DType("float64", 11, 64, "f64")
UINT32 = DType("uint32", 12, 32, "u32")
UINT64 = DType("uint64", 13, 64, "u64")
COMPLEX64 = DType("complex64", 14, 64, "")
COMPLEX128 = DType("complex128", 15, 128, "")
BFLOAT16 = DType("bfloat16", 16, 16, "f32", native=False)
FLOAT8_E4M3FN = DType("float8_e4m3fn", 17, 8, "f32", native=False)
FLOAT8_E4M3FNUZ = DType("float8_e4m3fnuz", 18, 8, "f32", native=False)
FLOAT8_E5M2 = DType("float8_e5m2", 19, 8, "f32", native=False)
FLOAT8_E5M2FNUZ = DType("float8_e5m2fnuz", 20, 8, "f32", native=False)
UINT4 = DType("uint4", 21, 4, "u32", native=False)
INT4 = DType("int4", 22, 4, "i32", native=False)
FLOAT4_E2M1FN = DType("float4_e2m1fn", 23, 4, "f32", native=False)
FLOAT8_E8M0FNU = DType("float8_e8m0fnu", 24, 8, "f32", native=False)
UINT2 = DType("uint2", 25, 2, "u32", native=False)
INT2 = DType("int2", 26, 2, "i32", native=False)
# Six bits do not divide a word, so these take a byte each.
FLOAT6_E2M3FN = DType("float6_e2m3fn", 27, 8, "f32", native=False)
FLOAT6_E3M2FN = DType("float6_e3m2fn", 28, 8, "f32", native=False)
OBJECT = DType("object", -1, 0, "")
"""Not a tensor: a map, as `ai.onnx.ml` operators take and give. It only passes through."""

BY_NAME = {dtype.name: dtype for dtype in list(globals().values()) if isinstance(dtype, DType)}
_BY_CODE = {dtype.code: dtype for dtype in BY_NAME.values()}
_BY_NUMPY: dict[np.dtype[Any], DType] = {}


def from_onnx(code: int) -> DType:
    if code not in _BY_CODE or code < 0:
        raise UnsupportedError(f"element type {code} is not one that ONNX defines")
    return _BY_CODE[code]


def from_numpy(dtype: np.dtype[Any]) -> DType:
    found = _BY_NUMPY.get(dtype)
    if found is None:
        if dtype.kind in "OUST":
            return STRING
        # The bundle's stand-in for ml_dtypes spells a type as a record with one named field.
        name = dtype.names[0] if dtype.names and len(dtype.names) == 1 else dtype.name
        if name not in BY_NAME:
            raise UnsupportedError(f"ONNX has no element type for NumPy's {dtype}")
        found = _BY_NUMPY[dtype] = BY_NAME[name]
    return found


_SMALL_FLOATS = {
    FLOAT8_E4M3FN: (8, 3, 7, 0x7E),
    FLOAT8_E4M3FNUZ: (8, 3, 8, 0x7F),
    FLOAT8_E5M2: (8, 2, 15, 0x7B),
    FLOAT8_E5M2FNUZ: (8, 2, 16, 0x7F),
    FLOAT6_E2M3FN: (6, 3, 1, 0x1F),
    FLOAT6_E3M2FN: (6, 2, 3, 0x1F),
    FLOAT4_E2M1FN: (4, 1, 1, 0x7),
    BFLOAT16: (16, 7, 127, 0x7F7F),
}
"""The width, the bits of the mantissa, the exponent's bias, and the largest finite code."""


def convert(array: Array, dtype: DType) -> Array:
    """`array.astype`, which the bundle's stand-in for `ml_dtypes` refuses."""
    if dtype.native or not dtype.numpy.names:
        return array.astype(dtype.numpy)
    return encode(array, dtype).view(dtype.numpy)


def encode(numbers: Array, dtype: DType) -> Array:
    """The bits of the nearest values of a type that NumPy lacks."""
    if dtype.is_integer:
        return np.asarray(numbers.astype(np.int64) & (2**dtype.bits - 1), np.uint8)
    if dtype not in _SMALL_FLOATS:
        raise UnsupportedError(f"NumPy needs the real ml_dtypes to compute with {dtype}")
    width, mantissa, bias, largest = _SMALL_FLOATS[dtype]
    x, sign = numbers.astype(np.float64), 1 << (width - 1)
    size = np.nan_to_num(np.abs(x))
    exponent = np.frexp(np.maximum(size, 2.0 ** (1 - bias)))[1] - 1
    codes = np.rint(np.ldexp(size, mantissa - exponent)) + ((exponent + bias - 1) << mantissa)
    # The code after the largest is infinity or NaN, in the types that have either.
    codes = np.minimum(codes, largest + (width >= 8))
    codes = np.where(np.isnan(x), sign if dtype.name.endswith("uz") else sign - 1, codes)
    negative = np.signbit(x) & ~((codes == 0) & dtype.name.endswith("uz"))
    return np.asarray(
        codes.astype(np.int64) | negative * sign, np.uint16 if width > 8 else np.uint8
    )


def pack(array: Array) -> Array:
    """The bytes of `array` as a GPU buffer holds them. May share memory with `array`."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    bits = from_numpy(array.dtype).bits
    if bits >= 8:
        return data
    per_byte = 8 // bits
    items = np.zeros(-(-data.size // per_byte) * per_byte, np.uint8)
    items[: data.size] = data & ((1 << bits) - 1)
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return np.asarray(np.bitwise_or.reduce(items.reshape(-1, per_byte) << shifts, axis=1))


def unpack(data: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The inverse of `pack`: an array with one element an item, from `uint8` data."""
    count = math.prod(shape)
    if dtype.bits < 8:
        shifts = np.arange(0, 8, dtype.bits, dtype=np.uint8)
        data = ((data[:, None] >> shifts) & ((1 << dtype.bits) - 1)).reshape(-1)
    return data[: count * max(dtype.bits // 8, 1)].view(dtype.numpy).reshape(shape)
