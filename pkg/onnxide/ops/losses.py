"""The classification losses."""

from __future__ import annotations

from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, once, per_element
from onnxide.ir.elementwise import apply, cast, full, retype
from onnxide.ir.guards import require, same_shape
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.views import broadcast_to, reshape
from onnxide.kernels.reduce.rows import reduce, softmax
from onnxide.ops.registry import op


@op()
def NegativeLogLikelihoodLoss(
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    require(reduction in ("none", "sum", "mean"), f"there is no reduction {reduction!r}")
    is_float = x.dtype.is_float and (weights or x).dtype.kind == x.dtype.kind
    require(is_float, "the scores and the weights must have one floating-point type")
    fits = x.rank >= 2 and same_shape(labels.shape, (x.shape[0], *x.shape[2:]))
    require(fits, "the labels must have the shape of the scores without their second axis")
    require(labels.dtype in (dtypes.INT32, dtypes.INT64), "the labels must be int32 or int64")
    classes = x.shape[1]
    require(not weights or same_shape(weights.shape, [classes]), f"expected {classes} weights")
    labels = cast(labels, dtypes.INT64)
    ignored = None if ignore_index is None else literal(ignore_index, dtypes.INT64)

    def at_labels(values: Tensor) -> Tensor:
        params: dict[str, Any] = {"x": once(values), "labels": once(labels), "ignored": ignored}
        fault = Fault("a label is not one of the classes")
        return per_element(
            "reduce/labelled.wgsl", labels.shape, x.dtype, out_of_range=fault, **params
        )

    by_class = reshape(weights or full([classes], 1, x.dtype), (classes, *[1] * (x.rank - 2)))
    weight = at_labels(broadcast_to(by_class, x.shape))
    losses = apply("neg", apply("mul", at_labels(x), weight) if weights else at_labels(x))
    if reduction == "none":
        return losses
    total = reduce(losses, range(losses.rank), "add", keepdims=False)
    if reduction == "mean":
        total = apply("div", total, reduce(weight, range(weight.rank), "add", keepdims=False))
    return retype(total, x.dtype)


@op()
def SoftmaxCrossEntropyLoss(
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> tuple[Tensor, Tensor]:
    log_probabilities = softmax(x, 1, log=True)
    loss = NegativeLogLikelihoodLoss(
        log_probabilities, labels, weights, ignore_index=ignore_index, reduction=reduction
    )
    return loss, log_probabilities
