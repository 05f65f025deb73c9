"""Convolutions down to a few channels: the last layer of what makes a picture or a sound."""

from __future__ import annotations

import math

from onnxide.ir.guards import present
from onnxide.ir.primitives import Conv
from onnxide.ir.symbolic import product
from onnxide.ir.views import move_axis, reshape
from onnxide.kernels.conv.convolution import NARROW
from onnxide.kernels.conv.overlap import overlap_add
from onnxide.kernels.conv.window import Window
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.matmul.weights import repack
from onnxide.passes.rewrite import Declined, Graph, Verdict, rule


@rule(Conv)
def multiply_then_shift(conv: Conv, graph: Graph) -> Verdict:
    """One product takes each pixel to every tap and map, and each output adds up those under it.

    The taps fill a tile that the maps alone would leave empty, and the input is read only once.
    """
    (maps, depth, *_), taps = conv.w.shape, math.prod(conv.kernel)
    if present(maps) >= NARROW or taps == 1 or conv.groups != 1 or conv.dtype.kind != "f32":
        return None
    if any(stride != 1 for stride in conv.strides):
        return Declined("its window is strided")
    if max(taps * present(maps), 16) > present(depth):
        return Declined("it has so few channels that the products would outgrow its input")
    batch, *blocks, _ = conv.x.shape
    weights = reshape(repack(conv.w, (*range(1, conv.w.rank), 0)), (depth, taps * maps))
    columns = reshape(matmul(conv.x, weights), (batch, 1, product(blocks), taps, maps))
    # A convolution is a transposed one whose window lies backwards.
    dilations, before = tuple(-n for n in conv.dilations), tuple(-n for n in conv.before)
    backwards = Window(conv.kernel, conv.strides, dilations, before, before, conv.outputs)
    return move_axis(overlap_add(columns, blocks, backwards, channels_last=True), 1, -1)
