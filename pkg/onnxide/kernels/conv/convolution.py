"""Convolution, channels last. Its result is a transposed view, which the next reads in order."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from onnxide.codegen import wgsl_library
from onnxide.codegen.dispatch import Output, each, i32, launch, u32, vector
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor, View
from onnxide.ir.symbolic import Size, ceil_div, equal, less_equal, product
from onnxide.ir.views import contiguous, move_axis, reshape
from onnxide.kernels.conv.separable import offer_depthwise
from onnxide.kernels.conv.window import Window
from onnxide.kernels.matmul.product import Problem, matmul, multiply
from onnxide.kernels.matmul.weights import repack
from onnxide.kernels.movement.rearrange import ZeroPadded

_NARROW = 8
"""Below this many output channels a group, a matrix tile would be mostly empty."""


def convolve(x: Tensor, w: Tensor, window: Window, groups: int = 1) -> Tensor:
    """`x` is [batch, channels, ...] and `w` [maps, channels / groups, ...], of one kind."""
    wgsl_library.check_call(f"mul_{x.dtype.kind}", [x.dtype, w.dtype])
    maps, depth = (specialize(n, "the kernel is built around it") for n in w.shape[:2])
    require(groups > 0 and maps % groups == 0, f"{maps} maps cannot form {groups} groups")
    message = f"the input has {x.shape[1]} channels, but the weights expect {depth * groups}"
    require(equal(x.shape[1], depth * groups), message)
    x, window = _unpadded(x, window)
    pixels = move_axis(reshape(x, (x.shape[0], depth * groups, *x.shape[2:])), 1, -1)
    w = reshape(w, (maps, depth, *window.kernel))
    taps, spatial = math.prod(window.kernel), range(2, x.rank)
    shape = (x.shape[0], *window.outputs, maps)
    if taps > 1 and depth * groups >= 16 and isinstance(pixels, View) and pixels.strides[-1] != 1:
        pixels = contiguous(pixels)
    pointwise = groups == 1 and taps == 1 and window.outputs == x.shape[2:] and not _moves(window)
    narrow = maps // groups < _NARROW
    if pointwise and not (narrow and product(window.outputs) != 1):
        y = matmul(pixels, reshape(repack(w, (*spatial, 1, 0)), (depth, maps)))
    elif narrow:
        y = _direct(
            pixels, reshape(repack(w, (*spatial, 1, 0)), (taps, depth, maps)), window, shape
        )
    else:
        y = _implicit(
            pixels, reshape(repack(w, (*spatial, 1, 0)), (taps * depth, maps)), window, groups
        )
    return move_axis(reshape(y, shape), -1, 1)


def _unpadded(x: Tensor, window: Window) -> tuple[Tensor, Window]:
    """Models that come from TensorFlow pad with a node of their own."""
    padded = x.tag
    if not isinstance(padded, ZeroPadded) or padded.before[:2] + padded.after[:2] != (0,) * 4:
        return x, window
    before = tuple(map(operator.add, window.before, padded.before[2:]))
    after = tuple(map(operator.add, window.after, padded.after[2:]))
    return padded.x, window._replace(before=before, after=after)


def _moves(window: Window) -> bool:
    return any(pad != 0 for pad in window.before) or any(step != 1 for step in window.strides)


def _geometry(window: Window) -> dict[str, Any]:
    return {
        "kernel": window.kernel,
        "strides": window.strides,
        "dilations": window.dilations,
        "before": i32(window.before),
        "outputs": u32(window.outputs),
    }


def _implicit(pixels: Tensor, weights: Tensor, window: Window, groups: int) -> Tensor:
    """A matrix product whose left operand is gathered from the windows as it is read."""
    k, maps = weights.shape
    depth, n = pixels.shape[-1] // groups, maps // groups
    grouped = reshape(pixels, (*pixels.shape[:-1], groups, depth))
    right = move_axis(reshape(weights, (k, groups, n)), 1, 0)

    def operands(lanes: Callable[[Size], int]) -> dict[str, Any]:
        tensors = {"a": vector(grouped, lanes(depth)), "b": vector(right, lanes(n))}
        return tensors | {"a_flipped": False, "b_flipped": False} | _geometry(window)

    problem = Problem(groups, pixels.shape[0] * product(window.outputs), n, k)
    return multiply("conv/convolution.wgsl", problem, pixels.dtype, operands, batch_inside=True)


def _direct(pixels: Tensor, weights: Tensor, window: Window, shape: tuple[Size, ...]) -> Tensor:
    """One thread for a few neighbouring pixels of one map, or of four if it is depthwise."""
    _, depth, maps = weights.shape
    groups = pixels.shape[-1] // depth if depth != 0 else 1
    lanes = 4 if depth == 1 and maps == groups and maps % 4 == 0 else 1
    overlap = window.kernel[-1] <= 7 and window.strides[-1] <= 2 and window.dilations[-1] == 1
    plenty = less_equal(1 << 17, product(shape[1:]) // lanes) == 1
    run = (4 if plenty else 2) if overlap else 1
    runs = ceil_div(window.outputs[-1], run)
    y = Output(shape, pixels.dtype)
    threads = product(shape[:-2]) * runs * (maps // lanes)
    step = each(
        "conv/convolution_direct.wgsl",
        threads,
        x=vector(pixels, lanes),
        w=vector(weights, lanes),
        y=y.target(lanes=lanes),
        maps_per_group=u32(maps // groups),
        runs=u32(runs),
        run=run,
        deep=pixels.dtype.is_float and less_equal(64, depth) == 1,
        **_geometry(window),
    )
    work = 2 * product(shape) * weights.size // maps if maps != 0 else 0
    result = launch(y, step._replace(bake=True, work=work))
    if lanes == 4:
        offer_depthwise(result, pixels, weights, _geometry(window))
    return result
