"""The product of a mixture of experts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import vector
from onnxide.ir.elementwise import apply, cast
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, all_of, any_of, equal, less
from onnxide.ir.views import broadcast_to, reshape, unsqueeze
from onnxide.kernels.checks import require_float32, shaped
from onnxide.kernels.matmul.product import multiply
from onnxide.kernels.matmul.tiles import Problem, one_row
from onnxide.kernels.movement.rearrange import check_index_type, gather
from onnxide.ops.registry import op


@op(since=29)
def GroupedMatMul(
    x: Tensor, weights: Tensor, indices: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> Tensor:
    require((x.rank, weights.rank, indices.rank) == (2, 3, 2), "the ranks must be 2, 3 and 2")
    require_float32(x)
    require(weights.dtype is x.dtype, f"the weights are {weights.dtype}, not {x.dtype}")
    check_index_type(indices)
    (m, depth), selections = x.shape, indices.shape[1]
    groups, k, n = (weights.shape[axis] for axis in ((0, 2, 1) if transB else (0, 1, 2)))
    require(all_of(equal(depth, k), equal(indices.shape[0], m)), "the inputs' sizes do not match")
    count = m * selections
    require(any_of(less(0, groups), equal(count, 0)), "there is no group to select")
    rows = reshape(broadcast_to(unsqueeze(x, 1), (m, selections, depth)), (count, 1, k))

    def operands(lanes: Callable[[Size], int]) -> dict[str, Any]:
        return {
            "a": vector(rows, lanes(k)),
            "b": vector(weights, lanes(weights.shape[2])),
            "a_flipped": False,
            "b_flipped": bool(transB),
            "chosen": cast(reshape(indices, (count,)), dtypes.UINT32),
        }

    template, problem = "matmul/grouped_matvec.wgsl", Problem(count, 1, n, k)
    by_rows = one_row(template, problem, flipped=bool(transB))
    y = multiply(template, problem, x.dtype, operands, special=[by_rows])
    y = reshape(y, (m, selections, n))
    return (
        y
        if bias is None
        else apply("add", y, gather(shaped("bias", bias, (groups, n)), indices, 0))
    )
