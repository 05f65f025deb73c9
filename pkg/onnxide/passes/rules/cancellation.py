"""Sums whose terms cancel on paper, as when a model rounds by `(x + large) - large`."""

from __future__ import annotations

from collections.abc import Sequence

from onnxide.ir.elementwise import call, opaque
from onnxide.ir.nodes import Elementwise, Tensor
from onnxide.passes.rewrite import Graph, Verdict, rule

_CANCELLED = {
    ("add_f32", True): slice(2),
    ("sub_f32", True): slice(1),
    ("sub_f32", False): slice(1, 2),
}
"""Which terms of a sum or a difference go if they are subtracted again, or else added."""


@rule("add_f32", "sub_f32")
def keep_cancelling_terms(total: Elementwise, graph: Graph) -> Verdict:
    """WGSL lets a shader compiler drop such terms, and the rounding or the NaN with them.

    It cannot, if one operand is opaque.
    """
    a, b = graph.bare(total.operands[0]), graph.bare(total.operands[1])
    subtracts = total.function == "sub_f32"
    for place, inner, other in ((0, a, b), (1, b, a)):
        terms: Sequence[Tensor] = ()
        if type(inner) is Elementwise and (inner.function, subtracts) in _CANCELLED:
            terms = inner.operands[_CANCELLED[inner.function, subtracts]]
        if (subtracts and inner is other) or other in [graph.bare(term) for term in terms]:
            operands = list(total.operands)
            operands[place] = opaque(operands[place])
            return call(total.function, total.dtype, operands)
    return None
