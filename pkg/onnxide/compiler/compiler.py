"""The compiler of one model. The executor asks it for a segment whenever no cached one fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, repeat
from typing import Any

from onnxide.compiler.diagnostics import Subject, blame
from onnxide.compiler.generation.decoder import read_decoder
from onnxide.compiler.generation.programs import graph_for
from onnxide.compiler.inputs import Entry, signature
from onnxide.compiler.placement import Placement, is_fixed, tensors_in
from onnxide.compiler.segment import Json, SegmentWriter, leaving, travels_inline
from onnxide.compiler.tracer import Resume, Tracer, Waiting
from onnxide.dtypes import Array
from onnxide.errors import Error, InputError, ModelError
from onnxide.ir.context import SEED, Context, Options, tracing
from onnxide.ir.nodes import (
    Input,
    Lazy,
    Tensor,
    Uniform,
    Value,
    Weight,
    storage_root,
    under_views,
)
from onnxide.ir.outcomes import Act, Branch, Fallback, Inline, Read, Repeat, Request, followed_by
from onnxide.onnx_io.ir import Graph, Model, Node, ValueInfo
from onnxide.passes.lower import CompileCache, Lowering, Memory
from onnxide.passes.memory import Buffer

_RESULTS = "\0results"


@dataclass
class _Boundary:
    """The state in which a segment left its trace."""

    tracer: Tracer
    memory: Memory
    symbols: int
    guards: int = 0
    """How many of the context's guards earlier segments have checked."""


class Compiler:
    def __init__(self, model: Model, options: Options, *, defer: bool = False) -> None:
        """With `defer`, a kernel variant is generated only when `variants` is asked for it."""
        self._defer = defer
        self._writers: dict[int, SegmentWriter] = {}
        self.model = model
        self.options = options
        self.decoder = read_decoder(model.graph)
        self._segments = 0
        self._vertices = 0
        self._faults = 1
        self._boundaries: dict[int, _Boundary] = {}
        self._interned: dict[Any, Any] = {}
        self._constants = CompileCache()
        self._replacements: dict[int, tuple[Weight, Tensor]] = {}
        self._shaders: dict[tuple[str, str], int] = {}
        self.placements: dict[int, list[Placement]] = {}

    def forget(self, freed: Sequence[int] = ()) -> None:
        """Drop every plan and derived constant, but for those that replace the `freed` weights."""
        old, kept = self._constants, dict(self._replacements[id] for id in freed)
        buffers: dict[Lazy, Buffer] = {x: old.buffers[x] for x in kept.values()}
        holdings = {x: old.holdings[x] for x in kept.values()}
        self._constants = CompileCache(buffers, set(), kept, holdings)
        needed: set[Lazy] = set()
        stack: list[Lazy] = [*kept.values()]
        while stack:
            needed.add(stack[-1])
            stack += [x for x in stack.pop().operands if x not in needed]
        self._replacements = {id: self._replacements[id] for id in freed}
        self._interned = {key: x for key, x in self._interned.items() if x in needed}
        self._boundaries, self._shaders, self.placements = {}, {}, {}
        self._writers = {}

    def take_over(self, other: Compiler) -> None:
        """Go on from what `other`, a compiler of the same model, has traced. That one is spent."""
        vars(self).update(vars(other), options=self.options)

    def replacement(self, weight: int) -> tuple[int, Tensor] | None:
        """For a freed weight: the constant that holds it, and the weight as a view of that."""
        loaded, holder = self._replacements.get(weight, (None, None))
        if holder is None or loaded not in self._constants.freed:
            return None
        return self._constants.buffers[holder].id, self._constants.holdings[holder][loaded]

    def interface(self) -> Json:
        """The model's inputs and outputs, for the executor to check feeds against."""
        graph = self.model.graph

        def declare(info: ValueInfo) -> Json:
            return {
                "name": info.name,
                "type": info.dtype.name if info.dtype else None,
                "dims": info.shape,
                "sequence": info.sequence,
                "optional": info.optional,
                "hasDefault": info.name in graph.constants,
            }

        return {
            "inputs": [*map(declare, graph.inputs)],
            "outputs": [*map(declare, graph.outputs)],
            "decoder": self.decoder and asdict(self.decoder),
        }

    def trace(self, request: Json, blobs: Sequence[Array] = ()) -> tuple[Json, list[Array]]:
        """One segment, and the small constants that it uploads.

        `request["arrivals"]` describes the values at hand. They enter the model if the request
        has `feeds`, `outputs` and `keep`; a body if it has `parent` and `loop`; and
        otherwise answer the requests with which the segment `parent` ended.

        If it raises, the compiler is as it was before.
        """
        interned = len(self._interned)
        try:
            return self._trace(request, blobs)
        except BaseException as error:
            while len(self._interned) > interned:
                self._interned.popitem()
            if isinstance(error, Error) or not isinstance(error, Exception):
                raise
            raise blame(None, error) from error

    def _trace(self, request: Json, blobs: Sequence[Array]) -> tuple[Json, list[Array]]:
        context = Context(self.options, {SEED: request.get("seed", 0)}, constants=self._interned)
        context.vertices, context.holdings = self._vertices, self._constants.holdings
        with tracing(context):
            if "parent" not in request:
                state, entry = self._start(context, frozenset(request["keep"]), "", blobs)
                self._enter_model(state, entry, request)
            elif "loop" in request:
                waiting = self._boundaries[request["parent"]].tracer.waiting[request["loop"]]
                scope = next(filter(None, waiting.subject.node.outputs), "")
                state, entry = self._start(context, frozenset(), scope, blobs)
                self._enter_body(state, entry, waiting, request["arrivals"])
            else:
                state, entry = self._resume(context, request, blobs)
            state.tracer.advance()
            segment, writer, lowering = self._finish(state)
            state.symbols = entry.next_symbol
            add = writer.expressions.add
            guards = list(context.guards.items())[state.guards :]
            segment |= {
                "accepts": signature(request["arrivals"]),
                "slots": entry.slots,
                "symbols": entry.symbols,
                "guards": [(add(condition), outcome) for condition, outcome in guards],
                "expressions": writer.expressions.rows,
            }
        # Nothing above has changed what later traces see, and nothing below can fail.
        self._commit(segment, state, writer, lowering)
        return segment, writer.blobs

    def _start(
        self, context: Context, kept: frozenset[str], scope: str, blobs: Sequence[Array]
    ) -> tuple[_Boundary, Entry]:
        tracer = Tracer(context, kept, scope)
        state = _Boundary(tracer, Memory(self._constants), 1)
        return state, Entry(state.memory, state.symbols, blobs)

    def _enter_model(self, state: _Boundary, entry: Entry, request: Json) -> None:
        graph = graph_for(self.model.graph, self.decoder, request["outputs"])
        declared = {info.name: info for info in graph.inputs}
        inputs = [declared[name] for name in request["feeds"]]
        values = [
            entry.value(described, info.shape)
            for info, described in zip(inputs, request["arrivals"], strict=True)
        ]
        graph = select_outputs(graph, inputs, request["outputs"])
        self._run(state, "", Inline, graph, values)

    def _enter_body(self, state: _Boundary, entry: Entry, waiting: Waiting, arrivals: Any) -> None:
        asked, arriving = waiting.request, iter(arrivals)
        assert isinstance(asked, (Repeat, Branch))
        own: list[Any] = [entry.contents(next(arriving), low=0)]
        if isinstance(asked, Repeat):
            own.append([entry.value(next(arriving)) for _ in asked.carried])
        invariant = [
            value if _stays_in_trace(value) else entry.value(next(arriving), _fixed_dims(value))
            for value in asked.invariant
        ]
        self._run(state, waiting.subject.node.name, asked.body, *own, invariant)

    @staticmethod
    def _run(state: _Boundary, name: str, function: Any, *arguments: Any) -> None:
        """Trace `function` as a whole program, whose outputs end up as one value."""
        subject = Subject(Resume("", (), (_RESULTS,), name=name), ())
        state.tracer.settle(subject, lambda: followed_by(function(*arguments), lambda *x: (x,)))

    def _resume(
        self, context: Context, request: Json, blobs: Sequence[Array]
    ) -> tuple[_Boundary, Entry]:
        before = self._boundaries[request["parent"]]
        earlier = before.tracer.context
        context.guards, context.interned = dict(earlier.guards), dict(earlier.interned)
        context.subjects = dict(earlier.subjects)
        for known in earlier.values:
            if known.op == "symbol" and known is not SEED:
                context.values[known] = request["symbols"][known.args[0]]
        memory = replace(before.memory, values=dict(before.memory.values))
        tracer = before.tracer.fork(context)
        entry = Entry(memory, before.symbols, blobs)
        for waiting, arrivals in zip(before.tracer.waiting, request["arrivals"], strict=True):
            asked = waiting.request
            if isinstance(asked, Read):
                unknown = [x for x in asked.tensors if x.host is None]
                for x, described in zip(unknown, arrivals, strict=True):
                    contents = entry.contents(described, as_bits=asked.as_bits)
                    tracer.read.setdefault((x, asked.as_bits), contents)
                tracer.settle(waiting.subject, lambda asked=asked: asked)
            else:
                then = getattr(asked, "then", None) or (lambda *values: values)
                shapes = asked.shapes if isinstance(asked, Branch) else ()
                values = map(entry.value, arrivals, chain(shapes, repeat(None)))
                tracer.settle(waiting.subject, then, *values)
        return _Boundary(tracer, memory, before.symbols, len(earlier.guards)), entry

    def _finish(self, state: _Boundary) -> tuple[Json, SegmentWriter, Lowering]:
        tracer, memory = state.tracer, state.memory
        if not tracer.waiting and _RESULTS not in tracer.values:
            raise ModelError(f"node {tracer.todo[-1].name!r} reads a value that nothing produces")
        results: Any = tracer.values.get(_RESULTS)
        sent = [_sent(waiting.request) for waiting in tracer.waiting] or [results]
        roots = [leaving(x) for x in tensors_in(sent) if not travels_inline(x)]
        # A boundary that only looks at feeds runs nothing, so fusion carries on across it.
        computes = not all(isinstance(storage_root(x), Input) for x in roots)
        if computes:
            live = [under_views(x) for x in tensors_in(tracer.live())]
            roots += [x for x in live if not isinstance(x, Uniform) and not x.constant]
        try:
            lowering = Lowering(roots, memory, self._faults, defer=self._defer)
        except Exception as error:
            raise blame(tracer.context.subject, error) from error
        writer = SegmentWriter(lowering, self._shaders)
        segment: Json = {"id": self._segments}
        if tracer.waiting:
            segment["requests"] = [
                _request(waiting, [writer.value(value) for value in values])
                for waiting, values in zip(tracer.waiting, sent, strict=True)
            ]
        else:
            segment["results"] = [writer.value(value) for value in results]
        segment |= writer.body()
        segment["drop"] = memory.drop_all_but(map(storage_root, roots)) if computes else []
        return segment, writer, lowering

    def _commit(
        self, segment: Json, state: _Boundary, writer: SegmentWriter, lowering: Lowering
    ) -> None:
        if state.tracer.waiting:
            self._boundaries[segment["id"]] = state
        self._segments += 1
        self._vertices = state.tracer.context.vertices
        self._writers[segment["id"]] = writer
        segment["release"] = lowering.commit(writer.leaving)
        self._replacements.update((w.weight.id, (w, x)) for w, x in self._constants.freed.items())
        self._shaders.update(writer.new_shaders)
        self._faults += len(lowering.faults)
        context = state.tracer.context
        self.placements[segment["id"]] = [
            each._replace(rewrites=tuple(notes))
            if (notes := context.rewrites.get(each.node))
            else each
            for each in context.placements
        ]

    def variants(self, segment: int, positions: Sequence[int]) -> Json:
        return self._writers[segment].variants(positions)

    def run_fallback(self, parent: int, index: int, arriving: Sequence[Any]) -> list[Any]:
        """Answer a segment's request for the CPU, given the values that it sent."""
        from onnxide.compiler.cpu_fallback import evaluate

        tracer = self._boundaries[parent].tracer
        waiting = tracer.waiting[index]
        assert isinstance(waiting.request, Fallback)
        sent = iter(arriving)
        values = [
            getattr(value, "host", None) if is_fixed(value) else next(sent)
            for value in waiting.request.values
        ]
        try:
            return evaluate(waiting.request.node, values)
        except Error as error:
            with tracing(tracer.context):
                raise blame(waiting.subject, error) from error


def select_outputs(graph: Graph, inputs: list[ValueInfo], outputs: Sequence[str]) -> Graph:
    """The part of `graph` that computes `outputs`, which may be any of its values."""
    needed = set(outputs)
    nodes: list[Node] = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            nodes.append(node)
            needed.update(filter(None, node.inputs), node.captures.values())
    known = {name for node in nodes for name in node.outputs}
    known.update(graph.constants, [info.name for info in graph.inputs])
    for name in outputs:
        if not name or name not in known:
            listed = ", ".join(repr(info.name) for info in graph.outputs[:12])
            raise InputError(f"the model has no value named {name!r}; its outputs are {listed}")
    fed = {info.name for info in inputs}
    constants = {k: v for k, v in graph.constants.items() if k in needed and k not in fed}
    absent = [info for info in graph.inputs if info.name not in fed and info.name not in constants]
    infos = [ValueInfo(name, None, None) for name in outputs]
    return Graph(nodes[::-1], inputs + absent, infos, constants, graph.name)


def _stays_in_trace(value: Value) -> bool:
    return value is None or (isinstance(value, Tensor) and value.constant)


def _fixed_dims(value: Value) -> list[int | str] | None:
    return (
        [n if isinstance(n, int) else "?" for n in value.shape]
        if isinstance(value, Tensor)
        else None
    )


def _sent(request: Request) -> list[Value]:
    if isinstance(request, Read):
        return [x for x in request.tensors if x.host is None]
    if isinstance(request, Fallback):
        return [value for value in request.values if not is_fixed(value)]
    if isinstance(request, Act):
        return list(request.values)
    invariant = [value for value in request.invariant if not _stays_in_trace(value)]
    if isinstance(request, Branch):
        return [request.condition, *invariant]
    return [request.trips, request.condition, *request.carried, *invariant]


def _request(waiting: Waiting, values: list[Any]) -> Json:
    request, node = waiting.request, waiting.subject.node
    if isinstance(request, Repeat):
        carried = len(request.carried)
        return {"loop": values, "carried": carried, "scans": request.scans, "holds": True}
    if isinstance(request, Act):
        return {"sequence": values, "action": request.action, "nodes": [node.name]}
    if isinstance(request, Fallback):
        return {"cpu": values, "label": f"cpu:{node.op}", "nodes": [node.name]}
    return {"read" if isinstance(request, Read) else "branch": values}
