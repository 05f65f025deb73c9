"""Large 3×3 convolutions, which are most of the work of image generators and upscalers."""

from __future__ import annotations

from onnxide.ir.context import target
from onnxide.ir.guards import present
from onnxide.ir.primitives import Conv, WinogradConv
from onnxide.ir.symbolic import product
from onnxide.kernels.conv.winograd import tiles_of
from onnxide.passes.rewrite import Declined, Graph, Verdict, rule


@rule(Conv)
def convolve_by_tiles(conv: Conv, graph: Graph) -> Verdict:
    """A quarter of the products, for about ten times the rounding of a float32 sum.

    A tile with an infinity or a NaN in it is summed directly, so those reach no further pixel.
    The choice is right at any size, so it leaves no guard.
    """
    if conv.kernel != (3, 3) or conv.dtype.kind != "f32" or conv.groups != 1:
        return None
    if conv.strides != (1, 1) or conv.dilations != (1, 1):
        return Declined("its window is strided or dilated")
    maps, depth = map(present, conv.w.shape[:2])
    tuning, tiles = target().tuning, present(product(tiles_of(conv)))
    if maps * depth <= tuning.winograd_channels * (maps + depth):
        return Declined("with so few channels, the transforms cost more than they save")
    if tiles < tuning.winograd_tiles or 288 * tiles * maps * depth < tuning.winograd_work:
        return Declined("the image is too small to pay for three more dispatches")
    if 144 * maps * depth > min(target().page_bytes, 1 << 29):
        return Declined("its transformed weights would take too much memory")
    room = min(target().page_bytes, tuning.winograd_bytes)
    return WinogradConv(conv, -(-144 * tiles * max(maps, depth) // room))
