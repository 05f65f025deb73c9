"""DeepSeek-V3's choice of experts: first the best groups, and then the best experts in those."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.ir.elementwise import apply, cast, retype, where
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import product
from onnxide.ir.views import broadcast_to, move_axis, reshape, unsqueeze
from onnxide.kernels.checks import shaped
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.movement.rearrange import iota
from onnxide.kernels.reduce.rows import reduce
from onnxide.ops.registry import op


def _among_best(x: Tensor, count: int) -> Tensor:
    """Whether each value is one of the `count` best in its row. Of equals, the first wins."""
    own, other, at = unsqueeze(x, -1), unsqueeze(x, -2), iota(x.shape[-1], dtypes.INT32)
    earlier = apply("less", at, unsqueeze(at, 1))
    beats = where(earlier, apply("greater_equal", other, own), apply("greater", other, own))
    return apply("less", reduce(cast(beats, dtypes.INT32), [x.rank], "add", keepdims=False), count)


@op(domain="com.microsoft")
def MoEGroupRouter(
    logits: Tensor,
    expert_bias: Tensor,
    projection_weight: Tensor | None = None,
    *,
    top_k: int,
    group_topk: int = 2,
    n_group: int = 1,
    router_sentinel: float = -10000.0,
    topk_group: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    require(logits.rank > 0, "the logits must have an axis")
    x = reshape(retype(logits, dtypes.FLOAT32), (product(logits.shape[:-1]), logits.shape[-1]))
    if projection_weight is not None:
        x = matmul(x, move_axis(retype(projection_weight, dtypes.FLOAT32), 0, -1))
    experts = specialize(x.shape[1], "it counts the experts")
    require(min(top_k, group_topk, n_group, topk_group) > 0, "the counts must be positive")
    require(experts % n_group == 0, f"{experts} experts cannot form {n_group} groups")
    shares = apply("sigmoid", x)
    scores = apply("add", shares, shaped("expert_bias", expert_bias, (experts,)))
    groups = reshape(scores, (x.shape[0], n_group, experts // n_group))
    sums = reduce(where(_among_best(groups, group_topk), groups, 0.0), [2], "add", keepdims=False)
    allowed = broadcast_to(unsqueeze(_among_best(sums, topk_group), 2), groups.shape)
    chosen = _among_best(reshape(where(allowed, groups, float("-inf")), x.shape), top_k)
    routed = where(chosen, apply("log", apply("max", shares, 1e-20)), router_sentinel)
    return retype(routed, logits.dtype), scores, shares
