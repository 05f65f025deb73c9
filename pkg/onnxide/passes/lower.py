"""Takes lazy tensors through every pass, to dispatches on buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, Output, Pass
from onnxide.codegen.shader import Shader, generate
from onnxide.codegen.spec import Description, Destination, ShaderSpec
from onnxide.dtypes import DType
from onnxide.errors import LimitError
from onnxide.ir.context import Context, current, options, target, tracing
from onnxide.ir.guards import present
from onnxide.ir.nodes import Append, Input, Lazy, Literal, Tensor, Weight, byte_size, storage_root
from onnxide.ir.symbolic import Size, any_of, ceil_div, select
from onnxide.kernels.movement.store import store_pass
from onnxide.passes.bindings import binding_cost, fits, holders, loads
from onnxide.passes.groups import FusionGroup, Job, find_groups
from onnxide.passes.memory import (
    CONSTANT,
    STATUS,
    VALUE,
    Buffer,
    Clear,
    Copy,
    Deferred,
    Dispatch,
    Step,
)
from onnxide.passes.rewrite import Graph
from onnxide.passes.rules import RULES
from onnxide.passes.schedule import Schedule
from onnxide.passes.selection import select_kernels

Destinations = dict[Output, Destination[Buffer]]


@dataclass
class CompileCache:
    """What all of a session's plans share."""

    buffers: dict[Lazy, Buffer] = field(default_factory=dict)
    in_use: set[int] = field(default_factory=set)
    """The weights that some plan reads as they were loaded."""
    freed: dict[Weight, Tensor] = field(default_factory=dict)
    """Weights that are gone, each with the repacked constant that replaces it."""
    holdings: dict[Tensor, dict[Weight, Tensor]] = field(default_factory=dict)
    """As in `Context`."""
    shaders: dict[ShaderSpec, Shader] = field(default_factory=dict)


@dataclass
class Memory:
    """The buffers that outlive a segment."""

    constants: CompileCache
    values: dict[Tensor, Buffer] = field(default_factory=dict)
    """Computed earlier in this run, by the traced tensor that each holds."""
    next_value: int = 0

    def new_value(self) -> int:
        self.next_value += 1
        return self.next_value - 1

    def drop_all_but(self, wanted: Iterable[Tensor]) -> list[int]:
        """Forget the other values. Gives the ids of the buffers that then hold none."""
        before = self.values
        self.values = {x: before[x] for x in wanted if x in before}
        kept = {buffer.id for buffer in self.values.values()}
        return sorted({buffer.id for buffer in before.values()} - kept)


class Lowering:
    """The steps that store `roots`. Work on constants alone goes to `setup`, to run once."""

    def __init__(
        self, roots: Iterable[Tensor], memory: Memory, first_fault: int, *, defer: bool = False
    ) -> None:
        self._defer = defer
        self._memory, self._cache = memory, memory.constants
        self._buffers: dict[Lazy, Buffer] = {}
        self._first_fault = first_fault
        self.new_constants: dict[Tensor, Buffer] = {}
        self.faults: dict[Fault, int] = {}
        self.setup: list[Step] = []
        self.steps: list[Step] = []
        self.values: list[Buffer] = []
        self.appends: list[tuple[Buffer, Buffer, list[Step]]] = []
        """The grown buffer, the one it grows from, and the steps that write its tail."""
        traced = dict.fromkeys(map(storage_root, roots))
        held: dict[Lazy, Tensor] = {
            x: Input(x.shape, x.dtype, b.id) for x, b in memory.values.items()
        }
        graph = Graph(traced, held, RULES if options().fuse else {})
        selected = select_kernels(traced, graph.replacements)
        self._holders = {x: storage_root(y) for x, y in selected.items()}
        self._roots = dict.fromkeys(self._holders.values())
        self._schedule = Schedule(self._roots, self._cache.buffers)
        for group in find_groups(self._schedule):
            self._lower(group)
        current().act_for("")
        made = {x: self._buffers.get(y) for x, y in self._holders.items()}
        made |= {x: self._buffers[x] for x in self._schedule.appended}
        memory.values |= {x: b for x, b in made.items() if b and b in self.values}

    def buffer_holding(self, root: Tensor) -> Buffer:
        """Where one of the `roots` is when the steps have run."""
        buffer = self._buffer_of(self._holders[storage_root(root)])
        assert buffer is not None
        return buffer

    def _buffer_of(self, x: Tensor) -> Buffer | None:
        if x in self._buffers:
            return self._buffers[x]
        found = self._cache.buffers.get(x) if x.constant else None
        if found is None and not x.operands:
            if type(x) is Input:
                found = Buffer.make(VALUE, x.slot, byte_size(x.size, x.dtype), x.dtype)
            elif type(x) is Weight:
                found = Buffer.make(CONSTANT, x.weight.id, byte_size(x.size, x.dtype), x.dtype)
                if x in self._cache.freed:
                    self._restore(x, found)
            elif type(x) is Literal:
                found = self._allocate(x, x.dtype)
            else:
                return None
            self._buffers[x] = found
        return found

    def _restore(self, weight: Weight, buffer: Buffer) -> None:
        view = self._cache.holdings[self._cache.freed[weight]][weight]
        step = store_pass(view, buffer.dtype)
        destinations = {step.params["y"].output: Destination(buffer)}
        self.setup += self._dispatch(step, self._buffer_of, destinations, [weight.origin])
        self.new_constants[weight] = buffer

    def commit(self, leaving: Iterable[Buffer]) -> list[tuple[int, int, int]]:
        """Record the new constants. Gives the weights to free: when in `setup`, which, for what."""
        cache = self._cache
        read = {*leaving, *(head for _, head, _ in self.appends)}
        for step in self.steps:
            read.update(step.buffers)
        cache.in_use.update(b.id for b in read if b.place == CONSTANT and b.id >= 0)
        last_use = {
            b.id: i for i, s in enumerate(self.setup) for b in s.buffers if b.place == CONSTANT
        }
        released = []
        for x, buffer in self.new_constants.items():
            if isinstance(x, Weight):
                del cache.freed[x]
                cache.in_use.add(buffer.id)
                continue
            cache.buffers[x] = buffer
            for weight in cache.holdings.get(x, ()):
                id = weight.weight.id
                if id in last_use and id not in cache.in_use and weight not in cache.freed:
                    cache.freed[weight] = x
                    released.append((last_use[id], id, buffer.id))
        return sorted(released)

    def _allocate(self, x: Tensor, dtype: DType) -> Buffer:
        size = byte_size(x.size, dtype)
        if x.constant:
            buffer = self.new_constants[x] = Buffer.make(CONSTANT, -1 - x.id, size, dtype)
        elif x in self._roots or x in self._schedule.appended:
            buffer = Buffer.make(VALUE, self._memory.new_value(), size, dtype)
            self.values.append(buffer)
        else:
            buffer = Buffer.temporary(size, dtype)
        return buffer

    def _lower(self, group: FusionGroup) -> None:
        steps: list[Step] = []
        destinations: Destinations = {}
        origins = [(job.kernel or job.made).origin for job in group.jobs]
        for job, origin in zip(group.jobs, origins):
            current().act_for(origin)
            made, own = self._destinations(job)
            steps += [Clear(to.buffer) for output, to in own.items() if output.zeroed]
            steps += self._steps([job], group.apart(job), own, [origin])
            self._buffers.update(made)
            destinations |= own
        if group.step:
            steps += self._steps(group.jobs, [group.step], destinations, origins)
        for job in group.jobs:
            if isinstance(job.made, Append):
                head = self._buffer_of(storage_root(job.made.head))
                assert head is not None
                self.appends.append((self._buffers[job.made], head, steps))
        (self.setup if group.jobs[0].made.constant else self.steps).extend(steps)

    def _destinations(self, job: Job) -> tuple[dict[Lazy, Buffer], Destinations]:
        """The buffers for what `job` makes, and where each output of its passes goes."""
        stored = job.results if job.tensor is None else [job.tensor]
        made: dict[Lazy, Buffer] = {
            x: self._allocate(x, self._schedule.storage_type(x)) for x in stored
        }
        if job.kernel is None:
            return made, {job.passes[0].params["y"].output: Destination(made[job.made], job.made)}
        found = {x.output: Destination(made[job.tensor or x], job.tensor, x) for x in job.results}
        scratch: dict[Output, Size] = {}
        for step, written in zip(job.passes, job.kernel.written):
            for output in written:
                if output not in found:
                    scratch[output] = any_of(scratch.get(output, 0), step.when)
        for output, used in scratch.items():
            size = select(used, byte_size(output.size, output.dtype), 0)
            found[output] = Destination(Buffer.temporary(size, output.dtype))
        return made, found

    def _steps(
        self,
        jobs: Sequence[Job],
        passes: Sequence[Pass],
        destinations: Destinations,
        origins: list[str],
    ) -> list[Step]:
        """A dispatch for each of `passes`, which do the work of `jobs`."""
        passes = [step for step in passes if step.groups != 0]
        idle = [self._defer and not present(step.when) for step in passes]
        buffer_of: Callable[[Tensor], Buffer | None] = self._buffer_of
        bound: list[Buffer] = []
        if len(jobs) > 1 or any(idle):
            own = {job.made for job in jobs}
            roots = [root for job in jobs for root in job.roots]
            needed = loads(roots, self._schedule.has_buffer, own)
            sources = {x: buffer for x in holders(needed) if (buffer := self._buffer_of(x))}
            written = dict.fromkeys(to.buffer for to in destinations.values())
            buffer_of, bound = sources.get, [*sources.values(), *written]
            # A deferred variant has no way to add a fault, or a copy that saves bindings.
            if len(jobs) == 1 and (STATUS in needed or not fits([*needed, *written])):
                idle = [False] * len(passes)
        settings = options()
        steps: list[Step] = []

        def later(step: Pass) -> Dispatch:
            with tracing(Context(settings)):
                (dispatch,) = self._dispatch(step, buffer_of, destinations, origins)
            assert isinstance(dispatch, Dispatch)
            return dispatch

        for step, unused in zip(passes, idle):
            if unused:
                steps.append(Deferred(bound, step.when, partial(later, step)))
            else:
                steps += self._dispatch(step, buffer_of, destinations, origins)
        return steps

    def _dispatch(
        self,
        step: Pass,
        buffer_of: Callable[[Tensor], Buffer | None],
        destinations: Destinations,
        origins: Sequence[str],
    ) -> list[Step]:
        described = Description(step, buffer_of, destinations, STATUS)
        spec, buffers = described.spec, described.buffers
        copies = _bundle(buffers, described.written)
        if copies:
            spec = spec._replace(bundled=tuple(copies))
        shader = self._cache.shaders.get(spec)
        if shader is None:
            shader = self._cache.shaders[spec] = generate(spec)
        words, faults = list(shader.words), list(described.faults)
        for position, number in shader.fault_words.items():
            code = self._first_fault + len(self.faults)
            words[position] = self.faults.setdefault(faults[number], code)
        for position, binding in shader.bundle_words.items():
            words[position] = copies[binding].offset // 4
        bundle = [copy.target for copy in copies.values()][:1]
        dispatch = Dispatch(
            label=shader.label,
            code=shader.code,
            buffers=[*bundle, *[buffers[binding] for binding in shader.bindings]],
            writable=[False] * len(bundle)
            + [each in described.written for each in shader.bindings],
            words=words,
            groups=select(step.when, step.groups, 0),
            work=step.work,
            rounds=step.rounds,
            when=step.when,
            nodes=list(dict.fromkeys([*origins, *described.nodes])),
        )
        return [*copies.values(), dispatch]


def _bundle(buffers: Sequence[Buffer], written: set[int]) -> dict[int, Copy]:
    """If the device cannot bind them all: copies of the smallest into one buffer, by position."""
    excess = binding_cost(buffers) - target().bindings
    if excess <= 0:
        return {}
    reads = [i for i, buffer in enumerate(buffers) if i not in written and buffer.pages == 1]
    chosen = sorted(reads, key=lambda i: buffers[i].present_bytes)[: excess + 1]
    starts: list[Size] = [0]
    for i in chosen:
        starts.append(starts[-1] + ceil_div(buffers[i].bytes, 16) * 16)
    bundle = Buffer.temporary(starts[-1], dtypes.UINT32)
    if len(chosen) <= excess or bundle.pages > 1:
        raise LimitError(
            f"a kernel needs more than the {target().bindings} storage bindings of "
            f"{target().page_bytes} bytes that the device has"
        )
    return {i: Copy(buffers[i], bundle, start) for i, start in zip(chosen, starts)}
