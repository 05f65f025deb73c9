"""What an operator returns when it needs more than lazy tensors.

`then` receives the values once they exist, and returns as an operator does. It may be called
again for another branch of the plan, so it must not change anything that it closes over.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from onnxide.ir.nodes import Tensor, Value
from onnxide.onnx_io.ir import Graph, Node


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


@dataclass
class Fallback:
    """Runs the node on the CPU."""

    node: Node
    values: Sequence[Value]
    """Its inputs, then its captures."""


Outcome: TypeAlias = (
    Tensor | tuple[Any, ...] | list[Tensor] | Read | Inline | Repeat | Fallback | None
)
"""A tuple holds several outputs; a list is one output that is a sequence."""
