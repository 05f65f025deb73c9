"""Models that come from TensorFlow pad with a node of their own."""

from __future__ import annotations

import operator

from onnxide.ir.elementwise import scalar_value
from onnxide.ir.nodes import under_views
from onnxide.ir.primitives import Computed, Conv, Pad
from onnxide.ir.symbolic import less_equal
from onnxide.ir.views import inverse, move_axis, permute
from onnxide.passes.rewrite import Declined, Graph, Verdict, rule


@rule(Conv)
def pad_into_window(conv: Conv, graph: Graph) -> Verdict:
    """A convolution reads zeros outside its input, so a border of zeros need not be made."""
    padded = under_views(conv.x)
    if not isinstance(padded, Computed) or not isinstance(pad := padded.op, Pad):
        return None
    whole = permute(padded, inverse(pad.order))
    if whole.rank != conv.x.rank or move_axis(whole, 1, -1) is not conv.x:
        return Declined("the padded tensor is rearranged on its way")
    if scalar_value(pad.fill) != 0:
        return Declined("the padding is not zeros")
    amounts = (*pad.before, *pad.after)
    if pad.before[:2] + pad.after[:2] != (0,) * 4 or any(less_equal(0, n) != 1 for n in amounts):
        return Declined("the padding may crop, or is not only spatial")
    before = tuple(map(operator.add, conv.before, pad.before[2:]))
    return conv._replace(x=move_axis(pad.x, 1, -1), before=before)
