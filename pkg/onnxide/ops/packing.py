"""Codes packed into bytes or words: runs of bits, digits of any radix, and the GGUF formats."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import once, per_element
from onnxide.dtypes import DType
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.elementwise import apply, cast, where
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, ceil_div, equal, less_equal
from onnxide.ir.views import axis_index, reinterpret, reshape
from onnxide.kernels.movement.rearrange import check_index_type, checked_shape, take
from onnxide.ops.registry import HostSize, op

# The elements and the bytes in a block of each format.
_GGUF = {
    "q1_0": (128, 18),
    "q2_0": (64, 18),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "tq1_0": (256, 54),
    "tq2_0": (256, 66),
    "mxfp4": (32, 17),
    "nvfp4": (64, 36),
}
_GGUF_NUMBERS = {
    2: "q4_0",
    6: "q5_0",
    8: "q8_0",
    13: "q5_k",
    14: "q6_k",
    20: "iq4_nl",
    23: "iq4_xs",
}
_GGUF_NUMBERS[42] = "q2_0"
_PLAIN_NUMBERS = {0: dtypes.FLOAT32, 1: dtypes.FLOAT16, 30: dtypes.BFLOAT16}
_WITH_CODEBOOK = ("iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s")


@op(since=29)
def DequantizePacked(x: Tensor, *, format: str, shape: list[int], output_dtype: int = 1) -> Tensor:
    family, _, name = format.partition(":")
    if family == "gguf" and name in _WITH_CODEBOOK:
        raise UnsupportedError(f"the GPU does not have the codebook of {format}")
    require(family == "gguf" and name in _GGUF, f"{format!r} is not a known format")
    return _from_gguf(x, name, shape, output_dtype)


def _from_gguf(x: Tensor, name: str, shape: Sequence[Size], output_dtype: int) -> Tensor:
    elements, size = _GGUF[name]
    dtype = dtypes.from_onnx(output_dtype)
    require(dtype.is_float and dtype.bits >= 16, f"the result cannot be {dtype}")
    require(x.dtype is dtypes.UINT8 and x.rank == 1, "x must be a vector of uint8")
    whole = len(shape) > 0 and shape[-1] % elements == 0
    require(whole, f"the last size of {shape} must be a multiple of {elements}")
    blocks = math.prod(checked_shape(shape, dtype)) // elements
    require(equal(x.size, blocks * size), f"{shape} takes {blocks * size} bytes, not {x.size}")
    data = once(reshape(x, (blocks, size)))
    y = per_element(
        "quant/gguf.wgsl", (blocks, elements), dtypes.FLOAT32, cost=12, x=data, format=name
    )
    return cast(reshape(y, shape), dtype)


@op(domain="com.microsoft")
def GatherPacked(
    data: Tensor, indices: Tensor, *, K: int, packed_type: int, output_dtype: int = 16
) -> Tensor:
    """An index that is negative or too large picks the first row."""
    if packed_type not in _GGUF_NUMBERS and packed_type not in _PLAIN_NUMBERS:
        raise UnsupportedError(f"the GPU does not know the packed format {packed_type}")
    require(data.rank == 2 and less_equal(1, data.shape[0]), "the data must be a matrix with rows")
    check_index_type(indices)
    inside = apply("and", apply("greater", indices, 0), apply("less", indices, data.shape[0]))
    picks = cast(where(inside, indices, 0), dtypes.UINT32)
    require(data.dtype is dtypes.UINT8 and K > 0, "the data must be uint8, and K positive")
    if plain := _PLAIN_NUMBERS.get(packed_type):
        require(equal(data.shape[1] * 8, K * plain.bits), f"a row must hold {K} of {plain}")
        table = reinterpret(data, plain, (data.shape[0], K))
        return cast(take(table, picks), dtypes.from_onnx(output_dtype))
    rows, name = take(data, picks), _GGUF_NUMBERS[packed_type]
    return _from_gguf(reshape(rows, (rows.size,)), name, [*indices.shape, K], output_dtype)


def _grouping(bits: int | None, radix: int | None, group_size: int | None) -> dict[str, Any]:
    """How many codes of which radix make a number, and how many bits that number takes."""
    if bits is not None and radix is None and group_size is None:
        require(1 <= bits <= 8, f"bits must be from 1 to 8, not {bits}")
        radix, group_size = 1 << bits, 1
    elif bits is not None or radix is None or group_size is None:
        raise ModelError("give either bits, or both radix and group_size")
    require(2 <= radix <= 256, f"radix must be from 2 to 256, not {radix}")
    fits = 0 < group_size < 63 and radix**group_size < 1 << 63
    require(fits, f"{group_size} codes of radix {radix} do not make a positive int64")
    width = (radix**group_size - 1).bit_length()
    return {"radix": radix, "group_size": group_size, "width": width}


def _words(count: Size, grouping: dict[str, Any], storage: DType) -> Size:
    require(storage in (dtypes.UINT8, dtypes.UINT32), f"codes cannot be packed in {storage}")
    return ceil_div(ceil_div(count, grouping["group_size"]) * grouping["width"], storage.bits)


def _along(
    template: str, x: Tensor, axis: int, extent: Size, dtype: DType, **params: Any
) -> Tensor:
    shape = (*x.shape[:axis], extent, *x.shape[axis + 1 :])
    return per_element(template, shape, dtype, cost=16, x=x, axis=axis, **params)


@op(since=29)
def Pack(
    x: Tensor,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
    output_type: int = 2,
) -> Tensor:
    require(x.dtype is dtypes.UINT8, f"the codes must be uint8, not {x.dtype}")
    axis, storage = axis_index(axis, x.rank), dtypes.from_onnx(output_type)
    grouping = _grouping(bits, radix, group_size)
    return _along(
        "quant/pack.wgsl", x, axis, _words(x.shape[axis], grouping, storage), storage, **grouping
    )


@op(since=29)
def Unpack(
    x: Tensor,
    count: HostSize,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Tensor:
    axis, grouping = axis_index(axis, x.rank), _grouping(bits, radix, group_size)
    require(less_equal(0, count), "count cannot be negative")
    words = _words(count, grouping, x.dtype)
    require(equal(x.shape[axis], words), f"{count} codes take {words} words, not {x.shape[axis]}")
    return _along("quant/unpack.wgsl", x, axis, count, dtypes.UINT8, **grouping)
