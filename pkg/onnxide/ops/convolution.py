"""Convolution."""

from __future__ import annotations

from collections.abc import Sequence

from onnxide.ir.elementwise import apply
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import equal
from onnxide.ir.views import reshape
from onnxide.kernels.conv.convolution import convolve
from onnxide.kernels.conv.window import window
from onnxide.ops.registry import op


def kernel_of(x: Tensor, w: Tensor, kernel_shape: Sequence[int] | None) -> list[int]:
    require(x.rank == w.rank >= 3, "the input and the weights must have one rank, of 3 or more")
    kernel = [specialize(extent, "the kernel is built around it") for extent in w.shape[2:]]
    require(
        [*(kernel_shape or kernel)] == kernel, f"kernel_shape differs from the weights' {kernel}"
    )
    return kernel


def biased(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    require(equal(bias.size, y.shape[1]), f"the bias must have {y.shape[1]} elements")
    return apply("add", y, reshape(bias, (y.shape[1], *[1] * (y.rank - 2))))


@op()
def Conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: list[int] | None = None,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    kernel = kernel_of(x, w, kernel_shape)
    geometry = window(
        x.shape[2:], kernel, strides=strides, dilations=dilations, pads=pads, auto_pad=auto_pad
    )
    return biased(convolve(x, w, geometry, group), bias)
