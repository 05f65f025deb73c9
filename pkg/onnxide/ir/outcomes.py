"""What an operator returns when it needs more than lazy tensors.

`then` receives the values once they exist, and returns as an operator does. It may be called
again for another branch of the plan, so it must not change anything that it closes over.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, final

from onnxide.dtypes import DType
from onnxide.ir.nodes import Tensor, Value
from onnxide.onnx_io.ir import Graph, Node

HELD = DType("sequence", 0, 0, "")
"""The type of a sequence that the executor holds. To a trace it is a vector of its length.

Sequences are held inside and after loops and joined branches, where their lengths vary.
"""


@final
@dataclass
class Read:
    """Ends the segment and reads small tensors back. `then` gets them as host tensors.

    Integers and bools arrive as new symbols. Floats are pinned to their present values, unless
    `as_bits` asks for uniforms that only shaders can look into.
    """

    tensors: Sequence[Tensor]
    then: Callable[..., Outcome]
    as_bits: bool = False
    needs: Sequence[Tensor] = ()
    """Tensors that `then` uses, to be kept across the boundary instead of computed again."""


@dataclass
class Inline:
    """Traces a graph in place of the node. `then`, if given, gets the graph's outputs."""

    graph: Graph
    inputs: Sequence[Value]
    captures: dict[str, Value] = field(default_factory=dict)
    then: Callable[..., Outcome] | None = None


@dataclass
class Repeat:
    """A loop that the executor runs. Its body is traced once.

    `body(iteration, carried, invariant)` returns whether to go on, the carried values, then one
    slice of each scan output. `then` gets the final carried values, then the scan outputs stacked
    on a new first axis; a scan output is `None` if the body never ran.
    """

    body: Callable[[Tensor, list[Value], list[Value]], Outcome]
    trips: Tensor | None
    condition: Tensor | None
    """With no condition here, the one that the body returns is ignored."""
    carried: Sequence[Value]
    invariant: Sequence[Value]
    """Every outer value that the body uses, except constants."""
    scans: int
    then: Callable[..., Outcome]


@final
@dataclass
class Branch:
    """A choice by one bool. `body(condition, invariant)` gets it on the host, and gives outputs.

    The tracer either goes on into `body`, which forks all that follows, or has the executor run it
    as a program of its own, after which the paths join.
    """

    body: Callable[[Tensor, list[Value]], Outcome]
    condition: Tensor
    invariant: Sequence[Value]
    shapes: Sequence[Sequence[int | str] | None]
    """For each output, the extents that it is likely to have either way."""
    then: Callable[..., Outcome] | None = None


@final
@dataclass
class Act:
    """Has the executor do something to a held sequence: see web/executor/run/sequences.js."""

    action: str
    values: Sequence[Value]
    then: Callable[..., Outcome] | None = None


@dataclass
class Fallback:
    """Runs the node on the CPU."""

    node: Node
    values: Sequence[Value]
    """Its inputs, then its captures."""


Request: TypeAlias = Read | Repeat | Branch | Act | Fallback
Outcome: TypeAlias = Tensor | tuple[Any, ...] | list[Tensor] | Inline | Request | None
"""A tuple holds several outputs; a list is one output that is a sequence."""


def followed_by(outcome: Outcome, then: Callable[..., Outcome]) -> Outcome:
    """`outcome`, with its final values passed through `then`."""
    if not isinstance(outcome, (Inline, Read, Repeat, Branch, Act)):
        return then(*outcome) if isinstance(outcome, tuple) else then(outcome)
    first = outcome.then or (lambda *values: values)
    return replace(outcome, then=lambda *values: followed_by(first(*values), then))
