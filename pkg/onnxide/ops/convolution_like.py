"""Transposed, deformable and causal convolution, and Col2Im."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from onnxide.codegen.dispatch import i32, per_element, u32
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import all_of, divides, equal, less_equal, product
from onnxide.ir.views import move_axis, permute, reshape
from onnxide.kernels.checks import require_float32, shaped
from onnxide.kernels.conv.overlap import overlap_add, transposed_window
from onnxide.kernels.conv.window import window
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.matmul.weights import repack
from onnxide.ops.convolution import biased, kernel_of
from onnxide.ops.registry import HostInts, HostSizes, op


@op()
def ConvTranspose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Tensor:
    """A matrix product gives each pixel's window, so no inserted zero is ever multiplied."""
    kernel = kernel_of(x, w, kernel_shape)
    sliding = transposed_window(x.shape[2:], kernel, **geometry)
    channels, maps = w.shape[:2]
    message = f"{channels} channels cannot form {group} groups"
    require(group > 0 and divides(group, channels), message)
    message = f"the input has {x.shape[1]} channels, but the weights expect {channels}"
    require(equal(x.shape[1], channels), message)
    batch, pixels, taps = x.shape[0], product(x.shape[2:]), math.prod(kernel)
    depth = channels // group
    rows = move_axis(reshape(x, (batch, group, depth, pixels)), 2, 3)
    weights = repack(reshape(w, (group, depth, maps, taps)), (0, 1, 3, 2))
    columns = matmul(rows, reshape(weights, (group, depth, taps * maps)))
    columns = reshape(columns, (batch, group, pixels, taps, maps))
    return biased(overlap_add(columns, x.shape[2:], sliding, channels_last=True), bias)


@op(since=18)
def Col2Im(x: Tensor, image_shape: HostSizes, block_shape: HostInts, **geometry: Any) -> Tensor:
    require(x.rank == 3, "the input must have shape [batch, channels * block, windows]")
    require(all_of(*(less_equal(0, n) for n in image_shape)), "image_shape has a negative size")
    sliding = window(image_shape, block_shape, **geometry)
    batch, rows, count = x.shape
    taps, expected = math.prod(block_shape), product(sliding.outputs)
    require(divides(taps, rows), f"{rows} rows are not whole blocks of {taps}")
    require(equal(count, expected), f"the image has {expected} windows, but the input {count}")
    columns = permute(reshape(x, (batch, rows // taps, taps, count, 1)), (0, 1, 3, 2, 4))
    image = sliding._replace(outputs=tuple(image_shape))
    return overlap_add(columns, sliding.outputs, image, channels_last=False)


@op(since=19)
def DeformConv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Tensor:
    """Samples every displaced window once, then multiplies by the weights."""
    require_float32(x, offset, mask)
    kernel = kernel_of(x, w, kernel_shape)
    sliding = window(x.shape[2:], kernel, **geometry)
    batch, (maps, depth), taps = x.shape[0], w.shape[:2], math.prod(kernel)
    channels, outputs = depth * group, sliding.outputs
    require(group > 0 and divides(group, maps), f"{maps} maps cannot form {group} groups")
    message = f"the input has {x.shape[1]} channels, but the weights expect {channels}"
    require(equal(x.shape[1], channels), message)
    message = f"{channels} channels cannot form {offset_group} offset groups"
    require(offset_group > 0 and divides(offset_group, channels), message)
    fields = offset_group * taps
    samples = per_element(
        "conv/deformed_window.wgsl",
        (batch, group, *outputs, taps, depth),
        x.dtype,
        cost=64,
        x=x,
        offset=shaped("offset", offset, (batch, fields * len(kernel), *outputs)),
        mask=None if mask is None else shaped("mask", mask, (batch, fields, *outputs)),
        channels_per_offset=u32(channels // offset_group),
        kernel=u32(kernel),
        strides=u32(sliding.strides),
        dilations=u32(sliding.dilations),
        before=i32(sliding.before),
    )
    weights = repack(reshape(w, (group, maps // group, depth, taps)), (0, 3, 2, 1))
    y = matmul(
        reshape(samples, (batch, group, product(outputs), taps * depth)),
        reshape(weights, (group, taps * depth, maps // group)),
    )
    return biased(reshape(move_axis(y, 3, 2), (batch, maps, *outputs)), bias)
