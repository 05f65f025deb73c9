"""A product of which only some rows are wanted, such as a decoder's logits at its last position."""

from __future__ import annotations

from onnxide.ir.nodes import Elementwise, Tensor, View
from onnxide.ir.primitives import BlockMatMul, ByteMatMul, Computed, MatMul, compute
from onnxide.ir.symbolic import Size, exact_quotient, product
from onnxide.ir.views import narrow, reshape
from onnxide.passes.rewrite import Declined, Graph, Verdict, rule

_MOST_STEPS = 32
"""Between the product and the slice. A bias, casts and a soft cap take fewer than half."""


@rule(View)
def slice_into_product(part: View, graph: Graph) -> Verdict:
    """Each row of a product needs only the same row of `a`, and element-wise work keeps to rows.

    The view must be of whole neighbouring rows, and nothing else may read the others.
    """
    if part.flat or len(part.runs) != 1 or part.runs[0][1] != 1:
        return None
    path = _path_to_products(part.base, graph, [_MOST_STEPS])
    widths = {x.shape[-1] for x in path if isinstance(x, Computed) and x not in graph.replacements}
    if len(widths) != 1:
        return None
    (width,) = widths
    rows, first, count = (
        exact_quotient(n, width) for n in (part.base.size, part.offset, part.size)
    )
    if rows is None or first is None or count is None:
        return None
    if any(reader is not part and reader not in path for x in path for reader in graph.readers(x)):
        return Declined("its other rows are read too")

    def wanted(x: Tensor, columns: Size) -> Tensor:
        return narrow(reshape(x, (rows, columns)), 0, first, count)

    def sliced(x: Tensor) -> Tensor:
        if x not in path:
            return wanted(x, width)
        if x in graph.replacements:
            return sliced(graph.replacements[x])
        if isinstance(x, View):
            return sliced(x.base)
        if isinstance(x, Elementwise):
            return Elementwise(x.function, x.dtype, tuple(map(sliced, x.operands)), x.cost)
        assert isinstance(x, Computed)
        op = x.op
        if isinstance(op, ByteMatMul):
            zeros = op.a_zero and narrow(op.a_zero, 0, first, count)
            return compute(op._replace(a=wanted(op.a, op.a.shape[-1]), a_zero=zeros))
        assert isinstance(op, (MatMul, BlockMatMul))
        if isinstance(op, MatMul):
            op = op._replace(b=reshape(op.b, op.b.shape[-2:]), outer=())
        depth = op.a.shape[-1]
        prologue = op.prologue and op.prologue._replace(gain=wanted(op.prologue.gain, depth))
        return compute(op._replace(a=wanted(op.a, depth), prologue=prologue))

    return sliced(part.base)


def _path_to_products(x: Tensor, graph: Graph, steps_left: list[int]) -> set[Tensor]:
    """The products by one matrix that `x` is an element-wise function of, and all between."""
    steps_left[0] -= 1
    below: tuple[Tensor, ...] = ()
    if x in graph.replacements:
        below = (graph.replacements[x],)
    elif isinstance(x, Computed):
        op = x.op
        by_one = isinstance(op, MatMul) and product(op.b.shape[:-2]) == 1
        return {x} if by_one or isinstance(op, (BlockMatMul, ByteMatMul)) else set()
    elif isinstance(x, View):
        below = (x.base,) if x.flat else ()
    elif isinstance(x, Elementwise):
        below = x.operands
    path: set[Tensor] = set()
    for operand in below if steps_left[0] > 0 else ():
        path |= _path_to_products(operand, graph, steps_left)
    return path | {x} if path else path
