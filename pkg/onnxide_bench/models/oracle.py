# mypy: disable-error-code="import-untyped"
"""onnxruntime's CPU provider, which says what a model should give."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import onnx
import onnxruntime

from onnxide_bench.models.feeds import Array, Feeds, next_step


class Oracle:
    def __init__(self, model: onnx.ModelProto | Path | str, *, optimise: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        if not optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
        self.session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])

    def run(self, feeds: Feeds) -> Feeds:
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, feeds), strict=True))

    def decode(self, feeds: Feeds, steps: int, forced: Sequence[int] | None = None) -> list[Array]:
        """The last logits of each step: greedy, or fed the tokens `forced`."""
        history = []
        for step in range(steps):
            outputs = self.run(feeds)
            history.append(outputs["logits"][0, -1])
            feeds = next_step(feeds, outputs, forced[step] if forced else history[-1].argmax())
        return history
