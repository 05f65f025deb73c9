"""Questions about a decoder's graph that its inputs and outputs do not answer."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from onnxide.onnx_io.ir import Constant, Graph, Node

_PASSING = ("Identity", "Cast")
_RESHAPING = (*_PASSING, "Reshape", "Squeeze", "Unsqueeze", "Expand", "Tile", "Slice")
_ROTARY_TABLES = {
    ("com.microsoft", "GroupQueryAttention"): 7,
    ("com.microsoft", "RotaryEmbedding"): 2,
    ("", "RotaryEmbedding"): 1,
}
_LAST_SHORT = {"Greater": 0, "LessOrEqual": 0, "GreaterOrEqual": -1, "Less": -1}
"""For each way to compare a length with a limit, where the last length on the low side lies."""


def number(node: Node, name: str) -> int | None:
    """An integer attribute. No node has been checked yet, and its operator reports a wrong one."""
    value = node.attributes.get(name)
    return value if isinstance(value, int) else None


class Wiring:
    """A graph with the branches of its Ifs laid side by side."""

    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = []
        self._constants: dict[str, Constant] = {}
        self._makers: dict[str, list[Node]] = {}
        self._add(graph, "", {})

    def _add(self, graph: Graph, prefix: str, outer: Mapping[str, str]) -> None:
        def rename(name: str) -> str:
            return name and (outer.get(name) or prefix + name)

        self._constants.update((prefix + name, x) for name, x in graph.constants.items())
        for node in graph.nodes:
            if prefix:
                inputs, outputs = tuple(map(rename, node.inputs)), tuple(map(rename, node.outputs))
                node = replace(node, inputs=inputs, outputs=outputs)
            self._note(node)
            branches = node.attributes.values() if node.op == "If" else ()
            for branch in (each for each in branches if isinstance(each, Graph)):
                inner = f"\0{len(self.nodes)}/"
                own = {*branch.constants, *(name for x in branch.nodes for name in x.outputs)}
                seen = {k: rename(v) for k, v in node.captures.items() if k not in own}
                self._add(branch, inner, seen)
                for info, name in zip(branch.outputs, node.outputs):
                    source = seen.get(info.name) or inner + info.name
                    self._note(Node("Identity", (source,), (name,)))

    def _note(self, node: Node) -> None:
        self.nodes.append(node)
        for name in node.outputs if node.op != "If" else ():
            self._makers.setdefault(name, []).append(node)

    def origins(self, name: str, through: Collection[str] = _PASSING) -> list[str]:
        """The values that `name` is, once operators that only hand one on are looked through."""
        found, waiting, seen = [], [name], {name}
        while waiting:
            current = waiting.pop()
            makers = self._makers.get(current, ())
            passing = [node.inputs[0] for node in makers if node.op in through and node.inputs]
            found += [] if passing else [current]
            waiting += [each for each in passing if each not in seen]
            seen.update(passing)
        return found

    def makers(self, name: str, through: Collection[str] = _PASSING) -> Iterator[tuple[Node, int]]:
        """The nodes that compute `name`, and as which of their outputs."""
        for origin in self.origins(name, through):
            for node in self._makers.get(origin, ()):
                yield node, node.outputs.index(origin)

    def constant(self, node: Node, position: int) -> Constant | None:
        """The constant that a node takes at `position`, also if it is stored quantised."""
        name = node.inputs[position] if position < len(node.inputs) else ""
        origins = self.origins(name, (*_PASSING, "DequantizeLinear"))
        return self._constants.get(origins[0]) if len(origins) == 1 else None

    def lookups(self) -> Iterator[tuple[Node, int]]:
        """The nodes that take rows of a constant table, and how many rows it has."""
        for node in self.nodes:
            if node.op in ("Gather", "GatherBlockQuantized") and len(node.inputs) > 1:
                # A table that is shared with the last product is reshaped, but not its scales.
                table = self.constant(node, 0 if node.op == "Gather" else 2)
                axis = number(node, "axis") or number(node, "gather_axis")
                by_rows = not axis and number(node, "quantize_axis") != 0
                if table is not None and len(table.shape) == 2 and by_rows:
                    yield node, table.shape[0]

    def looked_up(self, names: Collection[str]) -> dict[str, int]:
        """For those of these inputs that pick rows of a table, how many rows there are."""
        return {
            name: rows
            for node, rows in self.lookups()
            for name in self.origins(node.inputs[1], _RESHAPING)
            if name in names
        }

    def conditions(self) -> set[str]:
        switches = (node for node in self.nodes if node.op == "If" and node.inputs)
        return {name for node in switches for name in self.origins(node.inputs[0], _RESHAPING)}

    def attention_over(self, cache: Node) -> Node | None:
        """The fused attention that takes what a node gives, perhaps with its heads repeated."""
        results = set(cache.outputs)
        for node in self.nodes:
            if node.op.endswith("Attention") and not results.isdisjoint(node.inputs):
                return node
            if node.op in (*_RESHAPING, "Transpose") and not results.isdisjoint(node.inputs[:1]):
                results.update(node.outputs)
        return None

    def head_size(self, attention: Node) -> int | None:
        """From the depth of the product that takes a fused attention's result, perhaps gated."""
        heads, results = number(attention, "num_heads"), {attention.outputs[0]}
        if not heads:
            return None
        for node in self.nodes[self.nodes.index(attention) + 1 :]:
            if results.isdisjoint(node.inputs):
                continue
            weights = self.constant(node, 1) if node.op.startswith("MatMul") else None
            if weights is not None and weights.shape:
                return int(number(node, "K") or weights.shape[0]) // heads
            if node.op in (*_PASSING, "Mul", "Reshape", "DynamicQuantizeLinear"):
                results.update(node.outputs[:1])
        return None

    def context(self, positions: Collection[str]) -> int | None:
        """The rows of the longest table that is read by position. No sequence can be longer."""
        firsts = ((self._first(node.inputs[1], positions), rows) for node, rows in self.lookups())
        rows = [rows - first for first, rows in firsts if first is not None]
        for node in self.nodes:
            place = _ROTARY_TABLES.get((node.domain, node.op))
            if node.op == "Slice" and len(node.inputs) > 3 and self.constant(node, 2) is None:
                axes = self.constant(node, 3)
                place = 0 if isinstance(axes, np.ndarray) and axes.tolist() == [0] else None
            if place is not None and place < len(node.inputs):
                # An If may choose between a short table and a long one.
                tables = [self._constants.get(name) for name in self.origins(node.inputs[place])]
                if all(table is not None and len(table.shape) == 2 for table in tables):
                    rows += [table.shape[0] for table in tables if table is not None]
        return max(rows, default=None)

    def short_context(self) -> int | None:
        """The length past which an If takes other rotary tables, as LongRoPE does."""
        tables = {
            name
            for node in self.nodes
            if (place := _ROTARY_TABLES.get((node.domain, node.op))) is not None
            for name in node.inputs[place : place + 1]
        }
        tables |= {
            name
            for node in self.nodes
            if node.op in _PASSING and tables.intersection(node.outputs)
            for name in node.inputs
        }
        for node in self.nodes:
            if node.op != "If" or not node.inputs or tables.isdisjoint(node.outputs):
                continue
            for test, _ in self.makers(node.inputs[0], _RESHAPING):
                limit = self.constant(test, 1) if test.op in _LAST_SHORT else None
                if isinstance(limit, np.ndarray) and limit.size == 1 and limit.dtype.kind == "i":
                    return int(limit.item()) + _LAST_SHORT[test.op]
        return None

    def _first(self, name: str, positions: Collection[str]) -> int | None:
        """If a value is the positions plus an offset, that offset. Distances are not."""
        offset = 0
        for _ in range(8):
            origin, *others = self.origins(name, _RESHAPING)
            node = next(iter(self._makers.get(origin, ())), None)
            if others or node is None:
                return offset if origin in positions else None
            operands = [self.constant(node, i) for i in range(len(node.inputs))]
            varying = [x for x, known in zip(node.inputs, operands, strict=True) if known is None]
            if node.op not in ("Add", "Sub") or len(varying) != 1:
                return {"Range": offset, "CumSum": offset + 1}.get(node.op)
            step = operands[-1]
            if isinstance(step, np.ndarray) and step.size == 1 and step.dtype.kind == "i":
                offset += step.item() if node.op == "Add" else -step.item()
            name = varying[0]
        return None
