"""The division in a GELU that a model spells out."""

from __future__ import annotations

from onnxide.ir.elementwise import apply, scalar_value
from onnxide.ir.nodes import Elementwise, Tensor
from onnxide.passes.rewrite import Graph, Verdict, rule


def inverse_of(divisor: Tensor) -> float | None:
    """`1 / divisor`, if that is one constant of ordinary size.

    Exact division takes some 25 instructions, and a product with this is off by a last digit.
    """
    value = scalar_value(divisor)
    return 1 / value if value and 1e-30 < abs(value) < 1e30 else None


@rule("erf_f32")
def multiply_before_erf(erf: Elementwise, graph: Graph) -> Verdict:
    """`erf(x / c)` as `erf(x * (1 / c))`: erf is smooth, and never magnifies a relative error."""
    quotient = graph.operands(erf.operands[0], "div")
    factor = inverse_of(quotient[1]) if quotient else None
    return None if factor is None else apply("erf", apply("mul", quotient[0], factor))
