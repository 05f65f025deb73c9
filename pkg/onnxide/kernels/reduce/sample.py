"""Choosing a language model's next token from its logits, in one dispatch."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, Output, Pass, launch_many
from onnxide.dtypes import DType
from onnxide.ir.context import target
from onnxide.ir.nodes import Tensor

SETTINGS_WORDS = 7
"""The bits of the temperature, top-p and the penalty; top-k; a seed of two words; the position."""


def sample(logits: Tensor, settings: Tensor, seen: Tensor, dtype: DType) -> list[Tensor]:
    """The token, and `seen` with it. That has a bit for each token that the penalty is for."""
    token, now_seen = Output((1,), dtype), Output(seen.shape, dtypes.UINT32)
    params = {"logits": logits, "settings": settings, "seen": seen}
    outputs = {"token": token, "now_seen": now_seen}
    fault = Fault("there is no token to choose: a logit is NaN, or all are -Infinity")
    threads = min(target().wide_threads, target().shared_bytes // 32)
    step = Pass("reduce/sample.wgsl", 1, threads, {**params, **outputs, "no_choice": fault})
    return launch_many([token, now_seen], step)
