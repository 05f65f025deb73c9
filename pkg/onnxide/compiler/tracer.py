"""Walks a graph, node by node, until all that is left waits for the executor."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from onnxide.compiler.cse import does_no_work, repeat_key
from onnxide.compiler.diagnostics import Subject, blame
from onnxide.compiler.placement import Placement, place
from onnxide.errors import LimitError, ModelError
from onnxide.ir.context import Context
from onnxide.ir.nodes import Tensor, Value, from_constant
from onnxide.ir.outcomes import Branch, Inline, Outcome, Read, Request, followed_by
from onnxide.ir.symbolic import Expr, equal
from onnxide.onnx_io.ir import Constant, Node
from onnxide.onnx_io.limits import MAX_NODES, MAX_RANK

_NONE_KEPT: frozenset[int] = frozenset()


@dataclass(eq=False)
class Resume(Node):
    """Stands for a node whose inlined graph has given its outputs."""

    then: Callable[..., Outcome] | None = None


@dataclass(frozen=True)
class Waiting:
    subject: Subject
    request: Request


class Tracer:
    """A trace's state between nodes. A copy taken at a boundary can go on along any branch."""

    def __init__(self, context: Context, kept: frozenset[str], scope: str = "") -> None:
        """`scope` sets the names in a body apart from those in others: they key random numbers."""
        self.context = context
        self.values: dict[str, Value] = {}
        self.constants: dict[str, Constant] = {}
        self.read: dict[tuple[Tensor, bool], Tensor] = {}
        """Tensors that were read back, and whether as bits, to what the host now knows."""
        self.todo: list[Node] = []
        """The next node is the last."""
        self.waiting: list[Waiting] = []
        self._repeats: dict[Any, tuple[Value, Placement]] = {}
        """What nodes that need no shader gave, by their `repeat_key`."""
        self._idle_ops: set[str] = set()
        """Their operators. A node of any other needs no key."""
        self._kept = kept
        self._scope = scope
        self._inlined = 0
        self._blocked: list[Node] = []

    def fork(self, context: Context) -> Tracer:
        other = copy.copy(self)
        other.context, other.waiting, other._blocked = context, [], []
        other.values, other.read, other.todo = dict(self.values), dict(self.read), list(self.todo)
        other.constants, other._repeats = dict(self.constants), dict(self._repeats)
        return other

    def advance(self) -> None:
        """Trace every node whose inputs exist. Nodes behind a readback stay in `todo`."""
        values, blocked = self.values, self._blocked
        while self.todo:
            node = self.todo.pop()
            needed = (*node.inputs, *node.captures.values()) if node.captures else node.inputs
            for name in needed:
                if name and name not in values:
                    if name not in self.constants:
                        blocked.append(node)
                        break
                    values[name] = from_constant(self.constants[name])
            else:
                self._visit(node, [values[name] if name else None for name in node.inputs])
        self.todo, self._blocked = blocked[::-1], []

    def _visit(self, node: Node, inputs: list[Value]) -> None:
        if type(node) is Resume:
            self.settle(Subject(node, inputs), node.then or (lambda *values: values), *inputs)
            return
        placements = self.context.placements
        name = node.outputs[0] if len(node.outputs) == 1 else ""
        can_repeat = name and name not in self._kept
        key = repeat_key(node, inputs) if can_repeat and node.op in self._idle_ops else None
        if key and key in self._repeats:
            self.values[name], first = self._repeats[key]
            placements.append(Placement(node.name, node.op, first.place, first.reason))
            return
        subject, placed = Subject(node, inputs), len(placements)
        captures = {inner: self.values[outer] for inner, outer in node.captures.items()}
        self.settle(subject, place, node, inputs, captures)
        if can_repeat and len(placements) > placed and does_no_work(self.values.get(name), inputs):
            self._idle_ops.add(node.op)
            if key := key or repeat_key(node, inputs):
                self._repeats[key] = self.values[name], placements[-1]

    def settle(self, subject: Subject, function: Callable[..., Outcome], *arguments: Any) -> None:
        """Call `function` on behalf of a node, and act on what it returns."""
        node, context = subject.node, self.context
        context.origin, context.subject = node.name, subject
        context.subjects.setdefault(node.name, subject)
        context.kept = _NONE_KEPT
        if self._kept and not self._kept.isdisjoint(node.outputs):
            context.kept = frozenset(i for i, name in enumerate(node.outputs) if name in self._kept)
        try:
            outcome = function(*arguments)
            if type(outcome) is Branch and not self._joins(node, outcome.condition):
                outcome = _forked(outcome)
            while type(outcome) is Read and (known := self._known(outcome)) is not None:
                outcome = outcome.then(*known)
            if isinstance(outcome, Tensor):
                self._bind(node, (outcome,))
            elif isinstance(outcome, Inline):
                self._inline(node, outcome)
            elif isinstance(outcome, Request):
                self.waiting.append(Waiting(subject, outcome))
            else:
                self._bind(node, outcome if isinstance(outcome, tuple) else (outcome,))
        except Exception as error:
            raise blame(subject, error) from error

    def _joins(self, node: Node, condition: Tensor) -> bool:
        """Whether the paths of a choice must join again, lest they multiply with a later one's.

        Forking is better where it can be afforded: fusion, fixed sizes and caches carry through.
        """
        known = self.read.get((condition, False), condition).host
        if known is not None:
            item = known.reshape(-1)[0]
            from_data = isinstance(item, Expr) and item.from_data
            if not from_data or equal(item, 0) in self.context.guards:
                return False
        later = chain(reversed(self.todo), self._blocked)
        choices = (x for x in later if x.op == node.op and type(x) is Node)
        return not self.context.kept and any(x.inputs != node.inputs for x in choices)

    def _known(self, request: Read) -> list[Tensor] | None:
        known = [
            x if x.host is not None else self.read.get((x, request.as_bits))
            for x in request.tensors
        ]
        return None if None in known else [x for x in known if x is not None]

    def _bind(self, node: Node, results: tuple[Value, ...]) -> None:
        if len(node.outputs) > len(results) and any(node.outputs[len(results) :]):
            raise ModelError(f"it gives {len(results)} outputs, not {len(node.outputs)}")
        for name, result in zip(node.outputs, results):
            if isinstance(result, Tensor) and result.rank > MAX_RANK:
                raise LimitError(f"its result has rank {result.rank}; the limit is {MAX_RANK}")
            if name:
                self.values[name] = result

    def _inline(self, node: Node, inline: Inline) -> None:
        graph = inline.graph
        prefix = f"{self._scope}\0{self._inlined}/" if self._inlined or self._scope else ""
        self._inlined += len(graph.nodes) + 1
        if self._inlined > 2 * MAX_NODES:
            raise LimitError(f"the graph unrolls to more than {2 * MAX_NODES} nodes")

        def rename(names: Sequence[str]) -> tuple[str, ...]:
            return tuple([prefix + name if name else "" for name in names])

        if len(inline.inputs) > len(graph.inputs) and any(inline.inputs[len(graph.inputs) :]):
            raise ModelError(
                f"its graph takes {len(graph.inputs)} inputs, not {len(inline.inputs)}"
            )
        given = {name: x for name, x in inline.captures.items() if name not in graph.constants}
        for position, info in enumerate(graph.inputs):
            if position < len(inline.inputs) or info.name not in graph.constants:
                given[info.name] = (
                    inline.inputs[position] if position < len(inline.inputs) else None
                )
        for inner in graph.nodes if inline.captures else ():
            for name in inner.outputs:
                given.pop(name, None)
        self.values.update((prefix + name, value) for name, value in given.items())
        self.constants.update((prefix + name, value) for name, value in graph.constants.items())
        outputs = rename([info.name for info in graph.outputs])
        self.todo.append(Resume(node.op, outputs, node.outputs, name=node.name, then=inline.then))
        if inline.then is None:
            pairs = zip(outputs, node.outputs, strict=False)
            self._kept |= {inner for inner, outer in pairs if outer in self._kept}
        nodes = graph.nodes[::-1]
        for i, inner in enumerate(nodes if prefix else ()):
            nodes[i] = replace(
                inner,
                inputs=rename(inner.inputs),
                outputs=rename(inner.outputs),
                captures={name: prefix + outer for name, outer in inner.captures.items()},
                name=f"{node.name}/{inner.name}" if node.name else inner.name,
            )
        self.todo += nodes

    def live(self) -> list[Value]:
        """The values that the rest of the trace starts from."""
        names: list[str] = []
        for node in self.todo:
            names += (*node.inputs, *node.captures.values()) if node.captures else node.inputs
        found = [self.values[name] for name in dict.fromkeys(names) if name in self.values]
        reads = [each.request for each in self.waiting if isinstance(each.request, Read)]
        found += [x for read in reads for x in read.needs]
        return found + [value for each in self.waiting for value in each.subject.values]


def _forked(branch: Branch) -> Read:
    def take(condition: Tensor) -> Outcome:
        outcome = branch.body(condition, list(branch.invariant))
        return followed_by(outcome, branch.then) if branch.then else outcome

    return Read([branch.condition], take)
