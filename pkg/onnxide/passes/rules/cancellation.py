"""Sums whose terms cancel on paper, as when a model rounds by `(x + large) - large`."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.ir.elementwise import call, full
from onnxide.ir.nodes import Elementwise, Tensor
from onnxide.passes.rewrite import Graph, Verdict, rule


@rule("add_f32", "sub_f32")
def keep_cancelling_terms(total: Elementwise, graph: Graph) -> Verdict:
    """WGSL lets a shader compiler drop such terms, and the rounding or the NaN with them.

    It cannot, if one operand comes through an operation on bits with a zero that it does not know.
    """
    for place, inner in enumerate(total.operands):
        signed = [(inner, 1), *_terms(graph, inner)]
        other = graph.bare(total.operands[1 - place])
        sign = 1 if total.function == "sub_f32" else -1
        if any(each == sign and graph.bare(term) is other for term, each in signed):
            operands = list(total.operands)
            operands[place] = call(
                "opaque_f32", inner.dtype, [inner, full(inner.shape, 0, dtypes.UINT32)]
            )
            return call(total.function, total.dtype, operands)
    return None


def _terms(graph: Graph, x: Tensor) -> list[tuple[Tensor, int]]:
    """What `x` is the sum of, each with its sign."""
    return [*zip(graph.operands(x, "add"), (1, 1)), *zip(graph.operands(x, "sub"), (1, -1))]
