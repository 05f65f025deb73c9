"""Linear quantisation as lazy arithmetic, and the kernel that finds a tensor's own scale."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, launch_many, u32, vector
from onnxide.dtypes import DType
from onnxide.ir.context import target
from onnxide.ir.elementwise import apply, call, cast
from onnxide.ir.guards import decide, require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Shape, ceil_div, clamp, divides, equal, less_equal
from onnxide.ir.views import (
    axis_index,
    broadcast_to,
    contiguous,
    inverse,
    memory_order,
    narrow,
    permute,
    reshape,
    unsqueeze,
)
from onnxide.kernels.movement.rearrange import fixed_values

_WIDE = {dtype.kind: dtype for dtype in (dtypes.INT32, dtypes.UINT32, dtypes.FLOAT32)}
_SMALL = 1 << 17
"""Up to this many elements, it is quicker for each workgroup to scan all than to add a dispatch."""


def is_single(parameter: Tensor) -> bool:
    """Whether a scale or a zero point is one value. A length that is free is guarded."""
    return decide(equal(parameter.size, 1))


def spread(parameter: Tensor, shape: Shape, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, for a tensor, an axis or blocks, as it broadcasts to `shape`."""
    if (parameter.rank <= 1 or not block_size) and is_single(parameter):
        return reshape(parameter, ())
    axis = axis_index(axis, len(shape))
    message = f"{parameter} cannot quantise axis {axis} of {list(shape)}"
    if not block_size:
        require(parameter.rank == 1, message)
        require(equal(parameter.size, shape[axis]), message)
        return reshape(parameter, (shape[axis], *[1] * (len(shape) - axis - 1)))
    message += f" in blocks of {block_size}"
    require(block_size > 0 and parameter.rank == len(shape), message)
    before, blocks, after = shape[:axis], ceil_div(shape[axis], block_size), shape[axis + 1 :]
    for have, want in zip(parameter.shape, (*before, blocks, *after), strict=True):
        require(equal(have, want), message)
    column = unsqueeze(reshape(parameter, (*before, blocks, *after)), axis + 1)
    repeated = broadcast_to(column, (*before, blocks, block_size, *after))
    return narrow(reshape(repeated, (*before, blocks * block_size, *after)), axis, 0, shape[axis])


def is_zero(zero_point: Tensor | None) -> bool:
    """Whether it is known to change nothing, so that no kernel need bind it."""
    values = None if zero_point is None else fixed_values(zero_point)
    return zero_point is None or (values is not None and not any(values.tobytes()))


def _zero_like(x: Tensor, zero_point: Tensor | None) -> Tensor:
    if zero_point is None or is_zero(zero_point):
        return broadcast_to(literal(0, _WIDE[x.dtype.kind]), x.shape)
    message = f"the zero point is {zero_point.dtype}, not {x.dtype}"
    require(zero_point.dtype.kind == x.dtype.kind, message)
    return broadcast_to(zero_point, x.shape)


def stored(x: Tensor) -> Tensor:
    """`x` in a buffer, so that its bytes are kept and not the wider values made from them."""
    order = memory_order(x) or tuple(range(x.rank))
    return permute(contiguous(permute(x, order)), inverse(order))


def centre(x: Tensor, zero_point: Tensor | None) -> Tensor:
    """`x - zero_point`, in int32."""
    require(x.dtype.kind in ("i32", "u32"), f"{x.dtype} is not a quantised integer type")
    return call(f"centre_{x.dtype.kind}", dtypes.INT32, [x, _zero_like(x, zero_point)])


def dequantize(
    x: Tensor, scale: Tensor, zero_point: Tensor | None, dtype: DType = dtypes.FLOAT32
) -> Tensor:
    """`(x - zero_point) * scale`. The parameters broadcast to `x`."""
    require(x.dtype.kind in _WIDE, f"{x.dtype} is not a quantised type")
    require(scale.dtype.kind == dtype.kind == "f32", f"cannot scale by {scale.dtype} to {dtype}")
    operands = [x, _zero_like(x, zero_point), broadcast_to(scale, x.shape)]
    return call(f"dequantize_{x.dtype.kind}", dtype, operands)


def to_codes(steps: Tensor, zero_point: Tensor | None, dtype: DType, saturate: int = 1) -> Tensor:
    """The codes of values that are already divided by their scale."""
    narrow_enough = dtype.bits <= (32 if dtype.is_integer else 8)
    require(narrow_enough and dtype.kind in _WIDE, f"cannot quantise to {dtype}")
    if dtype.is_integer:
        steps = apply("round", steps)
    if zero_point is not None and not is_zero(zero_point):
        steps = apply("add", steps, cast(zero_point, dtypes.FLOAT32))
    if dtype.is_integer:
        return call(f"saturate_{dtype.name}", dtype, [steps])
    return cast(
        call(f"saturate_{dtype.name}", dtypes.FLOAT32, [steps]) if saturate else steps, dtype
    )


def quantize(x: Tensor, scale: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    return to_codes(apply("div", x, scale, dtype=dtypes.FLOAT32), zero_point, dtype)


def quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`x` as uint8 over its own range, with the scale and the zero point."""
    require(x.dtype.kind == "f32", f"{x.dtype} cannot be quantised")
    order = memory_order(x) or tuple(range(x.rank))
    arranged = permute(x, order)
    source = vector(reshape(arranged, (x.size,)), 4 if divides(4, x.size) == 1 else 1)
    threads, words = target().threads, ceil_div(x.size, 4)
    codes = Output(arranged.shape, dtypes.UINT8, fuse=False)
    # One buffer for both numbers leaves the consumer a binding for its epilogue.
    found = Output((2,), dtypes.UINT32, fuse=False)
    params = {"x": source, "codes": codes.target((words,), words=True), "found": found}
    small = less_equal(x.size, _SMALL)
    slices = clamp(ceil_div(words, threads * 4), 1, 256)
    ranges = Output((slices, 2), dtypes.FLOAT32, fuse=False)
    once = clamp(ceil_div(words, threads * 2), 1, 24)
    twice = clamp(ceil_div(words, threads * 4), 1, 2048)
    params |= {"words": u32(words)}
    scan = {"x": source, "words": u32(words), "ranges": ranges}
    y, numbers = launch_many(
        [codes, found],
        Pass("quant/quantize_dynamic.wgsl", once, threads, params | {"ranges": None}, small),
        Pass("quant/value_range.wgsl", slices, threads, scan, 1 - small),
        Pass("quant/quantize_dynamic.wgsl", twice, threads, params | {"ranges": ranges}, 1 - small),
    )
    scale, zero_point = (reshape(narrow(numbers, 0, i, 1), ()) for i in range(2))
    scale = call("from_bits_f32", dtypes.FLOAT32, [scale], cost=0)
    return permute(y, inverse(order)), scale, cast(zero_point, dtypes.UINT8)
