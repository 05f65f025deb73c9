"""What a session tells about itself and its latest run."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from onnxide.compiler.placement import Placement


@dataclass(frozen=True)
class ValueInfo:
    """An input or an output. What the model does not declare is `None`."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    """A free dimension is a string."""
    sequence: bool = False
    optional: bool = False


class Placements(list[Placement]):
    def _repr_html_(self) -> str:
        from onnxide import display

        return display.placement_html(self)


class Shaders(list[str]):
    def _repr_html_(self) -> str:
        from onnxide import display

        return display.shaders_html(self)


class Timing(NamedTuple):
    kernel: str
    nodes: list[str]
    """The nodes that were fused into this dispatch."""
    start: float
    """Milliseconds since the first dispatch began."""
    milliseconds: float


@dataclass(frozen=True)
class Profile:
    """GPU time for each dispatch of a run; under a coarse clock, the mean of many."""

    dispatches: list[Timing]

    @property
    def milliseconds(self) -> float:
        return sum(dispatch.milliseconds for dispatch in self.dispatches)

    def chrome_trace(self) -> str:
        """JSON for Perfetto or chrome://tracing."""
        events = [
            {
                "name": dispatch.kernel,
                "ph": "X",
                "ts": dispatch.start * 1000,
                "dur": dispatch.milliseconds * 1000,
                "pid": 0,
                "tid": 0,
                "args": {"nodes": dispatch.nodes},
            }
            for dispatch in self.dispatches
        ]
        return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})

    def _repr_html_(self) -> str:
        from onnxide import display

        return display.profile_html(self)
