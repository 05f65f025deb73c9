"""Attention that a model spells out as two products with a softmax between them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from onnxide import dtypes
from onnxide.ir.elementwise import CONVERT, scalar_value
from onnxide.ir.guards import same_shape
from onnxide.ir.nodes import Elementwise, Tensor
from onnxide.ir.primitives import Attention, Computed, MatMul, Softmax, Step, compute
from onnxide.ir.symbolic import Shape, Size, less_equal, product
from onnxide.ir.views import broadcast_to, move_axis, permute, reshape
from onnxide.kernels.attention.fused import obstacle, scaled
from onnxide.passes.rewrite import Declined, Graph, Verdict, rule
from onnxide.passes.rules.gelu import inverse_of

_DEEPEST = 256
_LONGEST = 6
"""The most element-wise steps from the first product to the softmax."""
_SMOOTH = {
    "add_f32",
    "sub_f32",
    "mul_f32",
    "div_f32",
    "max_f32",
    "min_f32",
    "tanh_f32",
    "where_f32",
}
"""Steps in which a last digit's difference stays one."""


@rule(MatMul)
def fuse_attention(second: MatMul, graph: Graph) -> Verdict:
    """One kernel that never stores the scores. It repeats each step on them, casts included.

    The probabilities are not rounded to a narrow type if the result has that type anyway.
    """
    weights, zeroed = _without_nans(graph, second)
    softmax = graph.primitive(weights, rounding=second.dtype)
    found = _from_product(graph, softmax.x) if isinstance(softmax, Softmax) else None
    if not isinstance(softmax, Softmax) or softmax.log or found is None:
        return None
    first, chain = found
    q, keys, v, rows = first.a, first.b, second.b, first.shape[-2:]
    if softmax.x.shape[1] != rows[1] or second.a.shape[-2:] != rows:
        return Declined("the softmax does not run along the keys")
    if second.outer != second.a.shape[:-2] or not same_shape(v.shape[-2:-1], rows[1:]):
        return Declined("several sets of values share the scores")
    if first.prologue or second.prologue:
        return Declined("one of its products has taken a norm over")
    if less_equal(q.shape[-1], _DEEPEST) == 0:
        return Declined("its heads are so deep that two tiled products are quicker")
    heads = (product(first.outer[:-1]), product(first.outer[-1:]))
    steps = _steps(graph, chain, (*heads, *rows))
    if reason := obstacle(q.shape[-1], v.shape[-1], steps):
        return Declined(reason)

    def by_head(x: Tensor, stack: Sequence[Size]) -> Tensor:
        return reshape(broadcast_to(x, (*stack, *x.shape[-2:])), (*heads, *x.shape[-2:]))

    k = move_axis(by_head(keys, first.outer), -1, -2)
    operands = by_head(q, first.outer), k, by_head(v, second.outer)
    return permute(compute(Attention(*operands, steps, None, None, None, zeroed)), (0, 2, 1, 3))


def _without_nans(graph: Graph, second: MatMul) -> tuple[Tensor, str]:
    """PyTorch's exporter zeroes the rows that are masked whole, by their being NaN."""
    choice = graph.operands(graph.bare(second.a, rounding=second.dtype), "where")
    if choice and scalar_value(choice[0]) == 0:
        tested = [*map(graph.bare, graph.operands(choice[2], "is_nan"))]
        if tested == [graph.bare(choice[1])]:
            return choice[1], "any"
    return second.a, "none"


def _from_product(graph: Graph, x: Tensor, depth: int = 0) -> tuple[MatMul, list[Tensor]] | None:
    """The product that `x` is computed from, and the results from that one to `x`."""
    x = graph.bare(x)
    if x.dtype.kind != "f32":
        return None
    if isinstance(x, Computed) and isinstance(x.op, MatMul):
        return x.op, [x]
    if not isinstance(x, Elementwise) or depth == _LONGEST:
        return None
    if x.function == CONVERT and x.dtype not in (dtypes.FLOAT16, dtypes.BFLOAT16):
        return None
    for operand in x.operands:
        if found := _from_product(graph, operand, depth + 1):
            return found[0], [*found[1], x]
    return None


def _steps(graph: Graph, chain: Sequence[Tensor], shape: Shape) -> tuple[Step, ...]:
    steps: list[Step] = []
    for before, x in reversed([*pairwise(chain)]):
        assert isinstance(x, Elementwise)
        operands = [None if graph.bare(y) is before else reshape(y, shape) for y in x.operands]
        factor = inverse_of(x.operands[1]) if x.function == "div_f32" else None
        exact = factor is not None and abs(math.frexp(factor)[0]) == 0.5
        if factor and (exact or all(step.function in _SMOOTH for step in steps)):
            steps.append(scaled(factor))
        elif x.function == CONVERT:
            steps.append(Step(f"rounded_{x.dtype.name}", (None,)))
        else:
            steps.append(Step(x.function, tuple(operands)))
    return tuple(reversed(steps))
