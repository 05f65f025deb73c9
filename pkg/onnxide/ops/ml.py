"""The operators of `ai.onnx.ml` that stand between ordinary ones. The rest run on the CPU."""

from __future__ import annotations

from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.views import reshape, unsqueeze
from onnxide.kernels.movement.rearrange import gather
from onnxide.ops.registry import op


@op(domain="ai.onnx.ml")
def ArrayFeatureExtractor(x: Tensor, indices: Tensor) -> Tensor:
    require(x.rank > 0, "the input needs an axis")
    return gather(unsqueeze(x, 0) if x.rank == 1 else x, reshape(indices, (indices.size,)), -1)
