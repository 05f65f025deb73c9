"""Which experts each token takes, and the sum of what they give. Nothing is read back."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, launch_many, once, per_element
from onnxide.errors import UnsupportedError
from onnxide.ir.context import target
from onnxide.ir.nodes import Tensor


def route(
    logits: Tensor, experts: int, count: int, *, normalised: bool, shares: Tensor | None = None
) -> list[Tensor]:
    """The `count` best experts of each token, the later first among equals, and their weights.

    Both are [tokens, count]. A weight is the softmax of `logits`, or else is taken from `shares`.
    `normalised` makes those of a token add up to one.
    """
    if 4 * (experts + count) > target().shared_bytes:
        raise UnsupportedError(f"the scores of {experts} experts do not fit a workgroup's memory")
    shape = (logits.shape[0], count)
    chosen, weights = Output(shape, dtypes.UINT32), Output(shape, dtypes.FLOAT32)
    params = {"logits": once(logits), "shares": shares, "chosen": chosen, "weights": weights}
    fixed = {"experts": experts, "count": count, "normalised": normalised}
    threads = min(experts, target().threads)
    step = Pass("experts/route.wgsl", shape[0], threads, params | fixed)
    return launch_many([chosen, weights], step)


def mix(results: Tensor, weights: Tensor) -> Tensor:
    """The sum of each token's `results` [tokens, count, width], by its `weights`."""
    shape = (results.shape[0], results.shape[2])
    return per_element(
        "experts/mix.wgsl", shape, results.dtype, cost=16, results=once(results), weights=weights
    )
