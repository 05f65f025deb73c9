"""A decoder's norms, which cost two dispatches a layer."""

from __future__ import annotations

from onnxide.ir.nodes import under_views
from onnxide.ir.primitives import BlockMatMul, MatMul, Norm, RmsNorm
from onnxide.ir.views import reshape
from onnxide.kernels.matmul.product import reads_whole_rows
from onnxide.kernels.quant.nbits import reads_whole_words
from onnxide.passes.rewrite import Declined, Graph, Verdict, rule


@rule(MatMul, BlockMatMul)
def norm_into_product(product: MatMul | BlockMatMul, graph: Graph) -> Verdict:
    """Every workgroup of a product of few rows reads a whole row, so it can sum the squares too.

    The results are scaled in place of the row, which assumes that the row's squares are finite.
    If the sums overflow, one thread makes them again from the scaled row.
    """
    factors = () if product.prologue or product.a.constant else graph.operands(product.a, "mul")
    for normed, gain in (factors, factors[::-1]) if factors else ():
        norm = graph.primitive(normed, rounding=product.dtype)
        if not isinstance(norm, Norm):
            continue
        if norm.centred or norm.x.shape[1] != product.a.shape[-1]:
            return Declined("its rows do not come from an RMS norm of those rows")
        if not under_views(gain).constant:
            return Declined("the norm's gain is not a constant")
        few = (
            reads_whole_rows(product) if isinstance(product, MatMul) else reads_whole_words(product)
        )
        if few == 0:
            return Declined("no kernel for these sizes reads whole rows")
        origin = graph.bare(normed, rounding=product.dtype).origin
        prologue = RmsNorm(reshape(gain, product.a.shape), norm.epsilon, origin)
        return product._replace(a=reshape(norm.x, product.a.shape), prologue=prologue)
    return None
