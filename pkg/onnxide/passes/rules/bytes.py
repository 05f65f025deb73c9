"""The convolutions of models that are quantised to 8 bits."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.ir.context import target
from onnxide.ir.elementwise import apply, cast
from onnxide.ir.nodes import Elementwise, Tensor, View, under_views
from onnxide.ir.primitives import ByteConv, Conv, compute
from onnxide.ir.symbolic import divides, less_equal
from onnxide.ir.views import layout, rebased, view
from onnxide.kernels.conv.convolution import NARROW
from onnxide.kernels.quant.linear import is_zero
from onnxide.kernels.reduce.rows import reduce
from onnxide.passes.rewrite import Declined, Graph, Verdict, rule


@rule(Conv)
def convolve_bytes(conv: Conv, graph: Graph) -> Verdict:
    """Bytes are multiplied as they are, and the input's zero point comes off at the end:
    sum (x - p) w = sum xw - p sum w. All of it wraps in int32, so the result is exact.
    """
    if not (_is_centred(conv.x) and _is_centred(conv.w)):
        return None
    if not target().packs_dots or not target().tuning.product_tiles:
        return Declined("the device has no quick dot product of bytes")
    maps, depth = conv.w.shape[0] // conv.groups, conv.w.shape[1]
    if not divides(4, maps) == divides(4, depth) == less_equal(NARROW, maps) == 1 or depth == 0:
        return Declined("its groups are narrow, or do not go by fours")
    x, w = _operand(conv.x, 0), _operand(conv.w, 0)
    x_zero, w_zero = _repeated(_operand(conv.x, 1), 0), _repeated(_operand(conv.w, 1), 1)
    if x_zero is None or w_zero is None:
        return Declined("a zero point varies within a window")
    shift = 128 * (x.dtype.is_signed - w.dtype.is_signed)
    zeros = None if is_zero(under_views(w_zero)) else cast(w_zero, dtypes.INT32)
    x_zero = cast(x_zero, dtypes.INT32)
    sums = compute(ByteConv(conv._replace(x=x, w=w), x_zero, zeros, shift))
    totals = reduce(conv.w, range(1, conv.w.rank), "add", keepdims=False)
    return apply("sub", sums, apply("mul", totals, apply("add", x_zero, shift)))


def _is_centred(x: Tensor) -> bool:
    """Whether it is bytes less a zero point."""
    work = under_views(x)
    if type(work) is not Elementwise:
        return False
    return work.function.startswith("centre_") and work.operands[0].dtype.bits == 8


def _operand(x: Tensor, position: int) -> Tensor:
    """An operand of the work under the views `x`, seen through them."""
    if isinstance(x, View):
        return rebased(x, _operand(x.base, position))
    assert isinstance(x, Elementwise)
    return x.operands[position]


def _repeated(x: Tensor, kept: int) -> Tensor | None:
    """The first `kept` axes of `x`, if it is the same along all others."""
    base, strides, offset = layout(x)
    varies = any(step != 0 and n != 1 for n, step in zip(x.shape[kept:], strides[kept:]))
    return None if varies and base.size != 1 else view(base, x.shape[:kept], strides[:kept], offset)
