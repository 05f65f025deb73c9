"""Convolution, channels last. Its result is a transposed view, which the next reads in order."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from onnxide.codegen.dispatch import Output, Reading, each, i32, launch, per_element, u32, vector
from onnxide.errors import ModelError
from onnxide.ir.context import target
from onnxide.ir.functions import check_call
from onnxide.ir.guards import decide, present, require, specialize
from onnxide.ir.nodes import Tensor, View
from onnxide.ir.primitives import Conv, MatMul, compute
from onnxide.ir.symbolic import Size, ceil_div, equal, less_equal, minimum, product
from onnxide.ir.views import contiguous, move_axis, permute, reshape
from onnxide.kernels.conv.separable import depthwise_rows
from onnxide.kernels.conv.window import Window
from onnxide.kernels.matmul.product import Problem, matmul, matmul_kernel, multiply
from onnxide.kernels.matmul.weights import repack

NARROW = 8
"""Below this many output channels a group, a matrix tile would be mostly empty."""


def convolve(x: Tensor, w: Tensor, window: Window, groups: int = 1) -> Tensor:
    """`x` is [batch, channels, ...] and `w` [maps, channels / groups, ...], of one kind."""
    check_call(f"mul_{x.dtype.kind}", [x.dtype, w.dtype])
    maps, depth = (specialize(n, "the kernel is built around it") for n in w.shape[:2])
    require(groups > 0 and maps % groups == 0, f"{maps} maps cannot form {groups} groups")
    if not decide(equal(x.shape[1], depth * groups)):
        raise ModelError(
            f"the input has {x.shape[1]} channels, but the weights expect {depth * groups}"
        )
    pixels = move_axis(reshape(x, (x.shape[0], depth * groups, *x.shape[2:])), 1, -1)
    geometry = window.kernel, window.strides, window.dilations, window.before, window.outputs
    conv = Conv(pixels, reshape(w, (maps, depth, *window.kernel)), groups, *geometry)
    return move_axis(_by_windows(conv) if x.dtype.bits > 32 else compute(conv), -1, 1)


def _by_windows(conv: Conv) -> Tensor:
    """A plain product of the windows, for the types that the tiles cannot hold."""
    (batch, *plane, _), (maps, depth, *_), groups = conv.x.shape, conv.w.shape, conv.groups
    taps = math.prod(conv.kernel)
    windows = per_element(
        "conv/windows.wgsl",
        (batch, groups, *conv.outputs, taps, depth),
        conv.x.dtype,
        cost=2,
        x=reshape(conv.x, (batch, *plane, groups, depth)),
        **geometry_of(conv),
    )
    weights = permute(reshape(conv.w, (groups, maps // groups, depth, taps)), (0, 3, 2, 1))
    y = matmul(
        reshape(windows, (batch, groups, product(conv.outputs), taps * depth)),
        reshape(weights, (groups, taps * depth, maps // groups)),
    )
    return reshape(move_axis(y, 1, 2), conv.shape)


def conv_kernel(conv: Conv) -> Tensor:
    pixels, (maps, depth, *_), taps = conv.x, conv.w.shape, math.prod(conv.kernel)
    weights = repack(conv.w, (*range(2, pixels.rank), 1, 0))
    apart = isinstance(pixels, View) and pixels.strides[-1] != 1
    if taps > 1 and apart and less_equal(16, pixels.shape[-1]) == 1:
        pixels = contiguous(pixels)
    moves = any(pad != 0 for pad in conv.before) or any(step != 1 for step in conv.strides)
    pointwise = conv.groups == taps == 1 and conv.outputs == pixels.shape[1:-1] and not moves
    narrow = less_equal(NARROW, maps // conv.groups) != 1
    if pointwise and not (narrow and product(conv.outputs) != 1):
        return matmul_kernel(MatMul(pixels, reshape(weights, (depth, maps)), pixels.shape[:-2]))
    if narrow or _has_small_groups(conv):
        return _direct(pixels, reshape(weights, (taps, depth, maps)), conv)
    return _implicit(pixels, reshape(weights, (taps * depth, maps)), conv)


def _in_quads(depth: Size, maps: Size, groups: Size) -> bool:
    """Whether one thread can take four channels to four maps of a group, or to all of fewer."""
    return depth != 0 and depth % 4 == 0 and (groups == 1 or maps // groups % 4 == 0)


def _has_small_groups(conv: Conv) -> bool:
    """Whether threads that work alone beat a tile that each group fills only in part."""
    maps, depth = conv.w.shape[:2]
    plenty = present(product(conv.shape)) >= 16 * target().tuning.busy_threads
    most = 2 * NARROW if plenty else NARROW * (conv.groups > 1)
    return present(maps) // conv.groups <= most and _in_quads(depth, maps, conv.groups)


def geometry_of(conv: Conv) -> dict[str, Any]:
    return {
        "kernel": conv.kernel,
        "strides": conv.strides,
        "dilations": conv.dilations,
        "before": i32(conv.before),
        "outputs": u32(conv.outputs),
    }


def _implicit(pixels: Tensor, weights: Tensor, conv: Conv) -> Tensor:
    """A matrix product whose left operand is gathered from the windows as it is read."""
    (k, maps), groups = weights.shape, conv.groups
    depth, n = pixels.shape[-1] // groups, maps // groups
    grouped = reshape(pixels, (*pixels.shape[:-1], groups, depth))
    right = move_axis(reshape(weights, (k, groups, n)), 1, 0)

    def operands(lanes: Callable[[Size], int]) -> dict[str, Any]:
        tensors = {
            "a": vector(grouped, lanes(depth)),
            "b": Reading(right, lanes(n), fetches=True),
        }
        return tensors | {"a_flipped": False, "b_flipped": False} | geometry_of(conv)

    problem = Problem(groups, pixels.shape[0] * product(conv.outputs), n, k)
    return multiply("conv/convolution.wgsl", problem, pixels.dtype, operands, batch_inside=True)


def _direct(pixels: Tensor, weights: Tensor, conv: Conv) -> Tensor:
    """One thread for a few neighbouring pixels of four maps if the groups allow it, else of one."""
    (_, depth, maps), shape = weights.shape, conv.shape
    groups = pixels.shape[-1] // depth if depth != 0 else 1
    depthwise = depth == 1 and maps == groups and maps % 4 == 0
    mixes = _in_quads(depth, maps, groups)
    width = 4 if depthwise or mixes else 1
    lanes = width if maps % 4 == 0 else 1
    overlap = (
        conv.kernel[-1] <= (11 if mixes else 31)
        and conv.strides[-1] <= 2
        and conv.dilations[-1] == 1
    )
    plenty = less_equal(1 << 17, product(shape[1:]) // width) == 1
    plenty = plenty or (mixes and less_equal(NARROW, maps) == 1)
    run = (4 if plenty else 2) if overlap else 1
    runs = ceil_div(conv.outputs[-1], run)
    y = Output(shape, pixels.dtype)
    threads = product(shape[:-2]) * runs * ceil_div(maps, width)
    step = each(
        "conv/convolution_direct.wgsl",
        threads,
        x=vector(pixels, width),
        w=vector(weights, lanes),
        y=y.target(lanes=lanes),
        maps_per_group=u32(maps // groups),
        runs=u32(runs),
        run=run,
        mixes=minimum(maps, 4) * mixes,
        deep=pixels.dtype.is_float and less_equal(64, depth) == 1,
        **geometry_of(conv),
    )
    work = 2 * product(shape) * weights.size // maps if maps != 0 else 0
    rows = depthwise_rows(pixels, weights, geometry_of(conv), y) if depthwise else None
    return launch(y, step._replace(bake=True, work=work), rows=rows)
