"""Sums and products before a step such as Floor or Equal, where a last digit is a whole unit."""

from __future__ import annotations

from onnxide.ir.elementwise import call, opaque
from onnxide.ir.nodes import Elementwise, Tensor, under_views
from onnxide.ir.primitives import Computed, Pad, Pick
from onnxide.passes.rewrite import Graph, Verdict, rule

_ROUNDINGS = ("floor", "ceil", "round", "sign", "mod", "fmod")
_COMPARISONS = ("equal", "less", "less_equal", "greater", "greater_equal")
_STEPS = {f"{name}_f32" for name in _ROUNDINGS + _COMPARISONS}
_STEPS |= {f"f32_to_{kind}" for kind in ("i32", "u32", "i64", "u64", "bool")}
_MOST_TERMS = 64


@rule("add_f32", "sub_f32", "mul_f32")
def round_each_term(result: Elementwise, graph: Graph) -> Verdict:
    """WGSL lets a shader compiler regroup these, and fuse a product into a sum without rounding.

    It cannot, through operands that are opaque. What comes from a product, a reduction or their
    like is left alone, as its last digits depend on the kernel anyway.
    """
    if result not in graph.once(_before_steps):
        return None
    operands = [opaque(x) if type(under_views(x)) is Elementwise else x for x in result.operands]
    if all(x is y for x, y in zip(operands, result.operands, strict=True)):
        return None
    return call(result.function, result.dtype, operands)


def _before_steps(graph: Graph) -> set[Tensor]:
    return {term for step in graph.calls(_STEPS) for term in _exact_terms(step)}


def _exact_terms(step: Elementwise) -> list[Elementwise]:
    """The nearest float work that `step` depends on, or none if a kernel's sums come into it."""
    terms = [step]
    for term in terms:
        for x in map(under_views, term.operands):
            if type(x) is Computed and not isinstance(x.op, (Pad, Pick)):
                return []
            fresh = len(terms) < _MOST_TERMS and x not in terms
            if type(x) is Elementwise and x.dtype.kind == "f32" and fresh:
                terms.append(x)
    return terms
