"""transformers spells a mixture of experts as a Gather of weights for each token, and a product."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.ir.nodes import Tensor, under_views, unwrap
from onnxide.ir.primitives import Computed, MatMul, Pick
from onnxide.ir.symbolic import less_equal
from onnxide.ir.views import broadcast_to, move_axis, reshape, unsqueeze
from onnxide.kernels.experts.product import choose, expert_product
from onnxide.kernels.matmul.weights import repack
from onnxide.kernels.movement.rearrange import iota, pick_kernel
from onnxide.passes.rewrite import Declined, Graph, Verdict, rule

_MANY_ROWS = 64


def _transposed(x: Tensor) -> Tensor:
    return move_axis(x, -1, -2)


@rule(MatMul)
def product_of_picked_matrices(product: MatMul, graph: Graph) -> Verdict:
    """Each row can read its matrix where it lies in the stack, so that none is copied."""
    for on_left, operand in ((False, product.b), (True, product.a)):
        picked = under_views(operand)
        if type(picked) is not Computed or not isinstance(pick := picked.op, Pick):
            continue
        rows, matrices = product.a, _transposed(product.b)
        if on_left:
            rows, matrices = matrices, rows
        sizes = [n for n in pick.x.shape if isinstance(n, int) and n > 0]
        if product.prologue or product.dtype.kind != "f32" or len(sizes) < 3:
            return Declined("the stack is not of floats, or its size is free")
        if less_equal(_MANY_ROWS, rows.shape[-2]) == 1:
            return Declined("each matrix meets enough rows to repay its copy")
        if _is_whole(matrices, picked):
            weights = pick.x
        elif _is_whole(_transposed(matrices), picked):
            weights = repack(pick.x, (0, 2, 1))
        else:
            return Declined("the matrices are cut or rearranged on their way")
        each = (*product.outer, rows.shape[-2])
        # Picking from their numbers checks the indices, and counts negative ones from the end.
        numbers = pick_kernel(pick._replace(x=iota(sizes[0], dtypes.UINT32)))
        chosen = broadcast_to(unsqueeze(reshape(numbers, matrices.shape[:-2]), -1), each)
        k = weights.shape[2]
        a = reshape(broadcast_to(rows, (*each, k)), (chosen.size, k))
        y = expert_product(a, weights, choose(reshape(chosen, (chosen.size,)), sizes[0]))
        y = reshape(y, (*each, y.shape[1]))
        return _transposed(y) if on_left else y
    return None


def _is_whole(matrices: Tensor, picked: Tensor) -> bool:
    return unwrap(matrices) is picked and matrices.shape[-2:] == picked.shape[-2:]
