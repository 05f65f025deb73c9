"""Pooling over sliding windows and whole planes, and its inverse."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import (
    Fault,
    Output,
    each,
    has_channel_quads,
    i32,
    launch,
    once,
    per_element,
    u32,
)
from onnxide.dtypes import DType
from onnxide.ir.elementwise import apply, retype
from onnxide.ir.functions import check_call
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import all_of, less_equal, product
from onnxide.ir.views import memory_order, reshape
from onnxide.kernels.checks import require_float32, shaped, widened
from onnxide.kernels.conv.overlap import transposed_window
from onnxide.kernels.conv.window import Window, window
from onnxide.kernels.reduce.rows import mean, reduce
from onnxide.ops.registry import HostSizes, op

_LARGE_WINDOW = 100


def _pool(template: str, x: Tensor, sliding: Window, dtype: DType, /, **params: Any) -> Tensor:
    return per_element(
        template,
        (*x.shape[:2], *sliding.outputs),
        dtype,
        cost=(128 if x.dtype is dtypes.FLOAT64 else 8) * math.prod(sliding.kernel),
        order=memory_order(x),
        x=x,
        kernel=sliding.kernel,
        strides=u32(sliding.strides),
        dilations=u32(sliding.dilations),
        before=i32(sliding.before),
        **params,
    )


def _is_plain(sliding: Window) -> bool:
    unpadded = all(pad == 0 for pad in (*sliding.before, *sliding.after))
    return unpadded and set(sliding.dilations) == {1}


def _covers_plane(x: Tensor, sliding: Window) -> bool:
    """Whether there is one window, which a team of threads reduces faster than one thread."""
    return _is_plain(sliding) and sliding.kernel == x.shape[2:]


def _tiles_plane(x: Tensor, sliding: Window) -> bool:
    """The same for large windows that lie side by side, as adaptive pooling is exported."""
    covered = tuple(n * size for n, size in zip(sliding.outputs, sliding.kernel, strict=True))
    abut = sliding.strides == sliding.kernel and covered == x.shape[2:]
    return _is_plain(sliding) and abut and math.prod(sliding.kernel) >= _LARGE_WINDOW


def _plane_axes(x: Tensor) -> range:
    require(x.rank >= 2, "the input must have a batch and a channel axis")
    return range(2, x.rank)


@op()
def MaxPool(
    x: Tensor, *, kernel_shape: Sequence[int], storage_order: int = 0, **geometry: Any
) -> tuple[Tensor, Tensor]:
    check_call(f"greater_{x.dtype.kind}", [x.dtype] * 2)
    sliding = window(x.shape[2:], kernel_shape, overhang=True, pad_undilated=True, **geometry)
    counted = tuple(reversed(range(2, x.rank)) if storage_order else range(2, x.rank))
    return (
        _pool(
            "conv/pool_max.wgsl", x, sliding, x.dtype, wide=has_channel_quads(x), index_axes=None
        ),
        _pool("conv/pool_max.wgsl", x, sliding, dtypes.INT64, index_axes=(0, 1, *counted)),
    )


@op()
def AveragePool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    count_include_pad: int = 0,
    opset: int = 18,
    **geometry: Any,
) -> Tensor:
    check_call(f"div_{widened(x).dtype.kind}", [x.dtype] * 2)
    sliding = window(x.shape[2:], kernel_shape, overhang=True, **geometry)
    if _covers_plane(x, sliding):
        return GlobalAveragePool(x)
    if x.dtype.is_float and _tiles_plane(x, sliding):
        blocks = [n for pair in zip(sliding.outputs, sliding.kernel, strict=True) for n in pair]
        return mean(
            reshape(x, (*x.shape[:2], *blocks)), range(3, 2 + len(blocks), 2), keepdims=False
        )
    padding = sliding.after
    if opset < 19 and not geometry.get("ceil_mode"):  # An overhang then counts as padding too.
        padding = tuple(pad + stride for pad, stride in zip(padding, sliding.strides, strict=True))
    after = i32(padding) if count_include_pad else None
    return _pool(
        "conv/pool_average.wgsl", x, sliding, x.dtype, wide=has_channel_quads(x), after=after
    )


def mean_with_zeros(x: Tensor, *, kernel_shape: Sequence[int], **geometry: Any) -> Tensor:
    """An average pool that divides by the whole window, even where that overhangs the padding."""
    sliding = window(x.shape[2:], kernel_shape, overhang=True, **geometry)
    total = _pool("conv/pool_sum.wgsl", x, sliding, x.dtype)
    return apply("div", total, math.prod(sliding.kernel))


@op(domain="com.microsoft")
def MaxpoolWithMask(
    x: Tensor, mask: Tensor, *, kernel_shape: Sequence[int], storage_order: int = 0, **geometry: Any
) -> Tensor:
    require_float32(x)
    sliding = window(x.shape[2:], kernel_shape, overhang=True, **geometry)
    require(
        mask.dtype is dtypes.INT32 and mask.rank == x.rank, "expected an int32 mask of its rank"
    )
    mask = shaped("the mask", mask, (*mask.shape[:2], *x.shape[2:]))
    require(less_equal(1, product(mask.shape[:2])), "the mask has no planes")
    flat, planes = reshape(mask, (mask.size,)), u32(product(mask.shape[:2]))
    return _pool("conv/pool_masked.wgsl", x, sliding, x.dtype, mask=flat, planes=planes)


def _powers(x: Tensor, p: float) -> Tensor:
    require(p > 0, f"p is {p}, and must be positive")
    x = widened(x)
    if p == 2:
        return apply("mul", x, x)
    return apply("abs", x) if p == 1 else apply("pow", apply("abs", x), float(p))


def _root(total: Tensor, p: float) -> Tensor:
    return total if p == 1 else apply("sqrt", total) if p == 2 else apply("pow", total, 1 / p)


@op()
def LpPool(x: Tensor, *, kernel_shape: Sequence[int], p: float = 2, **geometry: Any) -> Tensor:
    sliding = window(x.shape[2:], kernel_shape, overhang=True, pad_undilated=True, **geometry)
    powers = _powers(x, p)
    total = _pool("conv/pool_sum.wgsl", powers, sliding, powers.dtype)
    return retype(_root(total, p), x.dtype)


@op()
def GlobalAveragePool(x: Tensor) -> Tensor:
    require(x.dtype.is_float, f"expected a floating-point tensor, got {x}")
    return mean(x, _plane_axes(x))


@op()
def GlobalMaxPool(x: Tensor) -> Tensor:
    return retype(reduce(x, _plane_axes(x), "max"), x.dtype)


@op()
def GlobalLpPool(x: Tensor, *, p: float = 2) -> Tensor:
    return retype(_root(reduce(_powers(x, p), _plane_axes(x), "add"), p), x.dtype)


@op(since=9)
def MaxUnpool(
    x: Tensor,
    indices: Tensor,
    output_shape: HostSizes | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    require(indices.dtype is dtypes.INT64, f"the indices are {indices.dtype}, not int64")
    if output_shape is None:
        sliding = transposed_window(x.shape[2:], kernel_shape, strides=strides, pads=pads)
        output_shape = [*x.shape[:2], *sliding.outputs]
    require(len(output_shape) == x.rank, f"output_shape must hold {x.rank} sizes")
    require(all_of(*(less_equal(0, n) for n in output_shape)), "output_shape has a negative size")
    count = product(output_shape)
    owners = Output((count,), dtypes.UINT32, zeroed=True)
    claim = each(
        "conv/unpool_claim.wgsl",
        x.size,
        indices=once(reshape(shaped("I", indices, x.shape), (x.size,))),
        owners=owners.target(atomic=True),
        out_of_range=Fault("an index lies outside the output"),
    )
    values = once(reshape(x, (x.size,)))
    y = per_element("conv/unpool.wgsl", (count,), x.dtype, owners=launch(owners, claim), x=values)
    return reshape(y, output_shape)
