"""A model as plain data. No protobuf lives in here, and values are known by name."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from onnxide.dtypes import Array, DType


@dataclass(frozen=True, eq=False)
class WeightInfo:
    """A large constant whose bytes go to the GPU without passing through Python."""

    id: int
    """Its key among the session's GPU constants. Zero or more; the compiler's own are negative."""
    dtype: DType
    shape: tuple[int, ...]


Constant = Array | WeightInfo


@dataclass(frozen=True)
class ValueInfo:
    """The declared type of an input or output."""

    name: str
    dtype: DType | None
    """Of the tensor, or of a sequence's tensors; `OBJECT` for maps. `None` if undeclared."""
    shape: tuple[int | str, ...] | None
    """A free dimension is its name, or "?" if it has none. `None` if the rank is undeclared."""
    sequence: bool = False
    optional: bool = False
    mapping: tuple[DType, DType] | None = None
    """The types of the keys and values of a map of numbers or strings."""

    @property
    def colour_axis(self) -> int | None:
        """That of a picture, if it is free. Optimum leaves it so, though only 3 will do."""
        shape = self.shape or ()
        named = [axis for axis, size in enumerate(shape) if "channel" in str(size).lower()]
        return named[0] if named and len(shape) == 4 else None


@dataclass(eq=False)
class Node:
    op: str
    inputs: tuple[str, ...]
    """An omitted input or output is the empty string."""
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    """int, float, str, Constant, Graph, ValueInfo (a type), or a list of one of these."""
    name: str = ""
    """Never empty once read: a nameless node is called after its operator and position."""
    domain: str = ""
    """The default domain is always "", never "ai.onnx"."""
    opset: int = 0
    """The version of `domain` that the enclosing model or function imports."""
    captures: dict[str, str] = field(default_factory=dict)
    """Outer values that its subgraphs use, at any depth: their name inside, to the name here."""
    rounded: bool = False
    """Whether the last places of a float64 result do not matter. See `rounding`."""


@dataclass(eq=False)
class Graph:
    nodes: list[Node]
    """In an order in which they can run. `Constant` nodes have become `constants`."""
    inputs: list[ValueInfo]
    """An input that is also among `constants` has that value as its default."""
    outputs: list[ValueInfo]
    constants: dict[str, Constant] = field(default_factory=dict)
    name: str = ""


@dataclass(eq=False)
class Model:
    graph: Graph
    """Calls of model-local functions have been replaced by their bodies."""
    opsets: dict[str, int]
    metadata: dict[str, Any] = field(default_factory=dict)
    """producer_name, graph_name, domain, description, graph_description, version and props."""
