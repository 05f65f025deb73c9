"""Turns a fusion schedule into dispatches on buffers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, Kernel, Output, Pass, each, once
from onnxide.codegen.render import render
from onnxide.codegen.shader import Destination, Shader
from onnxide.codegen.spec import Likeness
from onnxide.compiler.diagnostics import blame
from onnxide.dtypes import DType
from onnxide.ir.context import Context, current, options, target, tracing
from onnxide.ir.guards import present
from onnxide.ir.nodes import (
    Alias,
    Append,
    Input,
    Lazy,
    Literal,
    Replaces,
    Tensor,
    Weight,
    byte_size,
    storage_root,
)
from onnxide.ir.symbolic import Size, any_of, ceil_div, product, select
from onnxide.ir.views import row_major, view
from onnxide.kernels.movement.packed import store_variants
from onnxide.passes.chains import find_chains
from onnxide.passes.groups import Flow, Shared
from onnxide.passes.memory import CONSTANT, VALUE, Buffer, Clear, Deferred, Dispatch, Step
from onnxide.passes.pairs import find_pairs
from onnxide.passes.schedule import Job, Schedule, expression


class _Generated(NamedTuple):
    """What dispatching takes of a `Shader`, in terms of the `parts` of the first pass like it."""

    parts: Iterable[Any]
    label: str
    code: str
    buffers: list[tuple[Buffer, bool]]
    words: list[Size]
    faults: dict[int, Fault]
    fused: Iterable[Tensor]

    @classmethod
    def of(cls, shader: Shader, likeness: Likeness) -> _Generated:
        code, words = render(shader.structure), shader.uniforms.words
        return cls(
            likeness.parts, shader.label, code, shader.buffers, words, shader.faults, shader.fused
        )


class _Bindings(NamedTuple):
    sources: dict[Tensor, Buffer]
    destinations: dict[Output, Destination]


@dataclass
class CompileCache:
    """What all of a session's plans share."""

    buffers: dict[Lazy, Buffer] = field(default_factory=dict)
    in_use: set[int] = field(default_factory=set)
    """The weights that some plan reads as they were loaded."""
    freed: dict[Weight, Tensor] = field(default_factory=dict)
    """Weights that are gone, each with the repacked constant that replaces it."""
    generated: dict[Hashable, _Generated] = field(default_factory=dict)
    """By the key of a `Likeness`."""


@dataclass
class Memory:
    """The buffers that outlive a segment."""

    constants: CompileCache
    values: dict[Lazy, Buffer] = field(default_factory=dict)
    """Computed earlier in this run."""
    next_value: int = 0

    def new_value(self) -> int:
        self.next_value += 1
        return self.next_value - 1


class Lowering:
    """The steps that store `roots`. Work on constants alone goes to `setup`, to run once."""

    def __init__(
        self, roots: Iterable[Tensor], memory: Memory, first_fault: int, *, defer: bool = False
    ) -> None:
        self._defer = defer
        self._memory = memory
        self._roots = dict.fromkeys(storage_root(root) for root in roots)
        self._buffers: dict[Lazy, Buffer] = {}
        self._first_fault = first_fault
        self.new_constants: dict[Tensor, Buffer] = {}
        self.faults: dict[Fault, int] = {}
        self.setup: list[Step] = []
        self.steps: list[Step] = []
        self.values: list[Buffer] = []
        self.appends: list[tuple[Buffer, Buffer, list[Step]]] = []
        """The grown buffer, the one it grows from, and the steps that write its tail."""
        self._schedule = Schedule(self._roots, {*memory.values, *memory.constants.buffers})
        sharing = _find_sharing(self._schedule)
        self._members: list[_Bindings] = []
        """Those of the jobs so far that share the dispatch that is being lowered."""
        for job in self._schedule.jobs:
            try:
                self._lower(job, sharing.get(job))
            except Exception as error:
                owner = job.kernel or job.tensor
                raise blame(
                    current().subjects.get(owner.origin) if owner else None, error
                ) from error

    def buffer_of(self, x: Tensor) -> Buffer | None:
        found = self._buffers.get(x)
        if found is None:
            found = (self._memory.constants.buffers if x.constant else self._memory.values).get(x)
        if found is None and not x.operands:
            if isinstance(x, Input):
                found = Buffer.make(VALUE, x.slot, byte_size(x.size, x.dtype), x.dtype)
            elif isinstance(x, Weight):
                found = Buffer.make(CONSTANT, x.weight.id, byte_size(x.size, x.dtype), x.dtype)
                if x in self._memory.constants.freed:
                    self._restore(x, found)
            elif isinstance(x, Literal):
                found = self._allocate(x, x.dtype)
            else:
                return None
            self._buffers[x] = found
        return found

    def _restore(self, weight: Weight, buffer: Buffer) -> None:
        destinations: dict[Output, Destination] = {}
        step = self._store(
            self._memory.constants.freed[weight].tag.weights[weight], buffer, destinations
        )
        self.setup += self._dispatch(step, self.buffer_of, destinations, [weight.origin])
        self.new_constants[weight] = buffer

    def commit(self, leaving: Iterable[Buffer]) -> list[tuple[int, int, int]]:
        """Record the new constants. Gives the weights to free: when in `setup`, which, for what."""
        constants = self._memory.constants
        read = [buffer for step in self.steps for buffer in step.buffers]
        read += [*leaving, *(head for _, head, _ in self.appends)]
        constants.in_use.update(b.id for b in read if b.place == CONSTANT and b.id >= 0)
        last_use = {
            b.id: i for i, s in enumerate(self.setup) for b in s.buffers if b.place == CONSTANT
        }
        released = []
        for x, buffer in self.new_constants.items():
            if isinstance(x, Weight):
                del constants.freed[x]
                constants.in_use.add(buffer.id)
                continue
            constants.buffers[x] = buffer
            for weight in x.tag.weights if isinstance(x.tag, Replaces) else ():
                id = weight.weight.id
                if id in last_use and id not in constants.in_use and weight not in constants.freed:
                    constants.freed[weight] = x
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

    def _storage_type(self, x: Tensor, *, free: bool = True) -> DType:
        """Half-precision temporaries stay float32: fused or not, nothing overflows midway."""
        widen = free and not x.constant and x not in self._schedule.exact
        return dtypes.FLOAT32 if widen and x.dtype in (dtypes.FLOAT16, dtypes.BFLOAT16) else x.dtype

    def _lower(self, job: Job, shared: Shared | None) -> None:
        steps: list[Step] = []
        destinations: dict[Output, Destination] = {}
        made: dict[Lazy, Buffer] = {}
        stored = [x for x in (job.tensor, job.twin) if x is not None]
        for x in stored:
            made[x] = self._allocate(x, self._storage_type(x))
        if job.kernel is None:
            assert job.tensor is not None
            plain = self._store(job.tensor, made[job.tensor], destinations)
            if job.twin is None:
                passes = store_variants(expression(job.tensor), plain, self.buffer_of)
            else:
                twin = self._store(job.twin, made[job.twin], destinations).params
                passes = [plain._replace(params=plain.params | {"twin": (twin["x"], twin["y"])})]
        else:
            passes = shared.apart(job.kernel.passes) if shared else list(job.kernel.passes)
            for result in job.kernel.results:
                if job.tensor is not None:
                    destinations[result.output] = Destination(made[job.tensor], job.tensor, result)
                    continue
                dtype = self._storage_type(result, free=result.output.fuse)
                made[result] = self._allocate(result, dtype)
                destinations[result.output] = Destination(made[result], None, result)
            for output, used in _scratch(job.kernel, destinations).items():
                size = select(used, byte_size(product(output.shape), output.dtype), 0)
                destinations[output] = Destination(Buffer.temporary(size, output.dtype))
            steps += [Clear(to.buffer) for output, to in destinations.items() if output.zeroed]
        owner = job.kernel or job.tensor
        assert owner is not None
        idle = [self._defer and job.kernel and not present(step.when) for step in passes]
        read = self._sources(job) if any(idle) or shared else None
        sources, bindings = read or ({}, 0)
        written = [to.buffer for to in destinations.values()]
        bound = [*sources.values(), *written]
        # A deferred variant has no way to add a fault, or a copy that saves bindings.
        can_wait = read and bindings + sum(each.pages for each in written) <= target().bindings
        for step, unused in zip(passes, idle, strict=True):
            if unused and can_wait:
                steps.append(self._later(step, sources, destinations, [owner.origin], bound))
            elif step.groups != 0:
                steps += self._dispatch(step, self.buffer_of, destinations, [owner.origin])
        if shared:
            self._members.append(_Bindings(sources, destinations))
            if job is shared.jobs[-1]:
                steps += self._lower_shared(shared)
        self._buffers.update(made)
        self._memory.values.update((x, b) for x, b in made.items() if b.place == VALUE)
        for x in stored:
            if isinstance(x, Append):
                head = self.buffer_of(storage_root(x.head))
                assert head is not None
                self.appends.append((made[x], head, steps))
        (self.setup if owner.constant else self.steps).extend(steps)

    def _lower_shared(self, shared: Shared) -> list[Step]:
        members, self._members = self._members, []
        destinations = {key: to for each in members for key, to in each.destinations.items()}
        made = {to.buffer for to in destinations.values()}
        sources = {x: b for each in members for x, b in each.sources.items() if b not in made}
        origins = [job.kernel.origin for job in shared.jobs if job.kernel]
        if self._defer and not present(shared.step.when):
            written = [destinations[y.output].buffer for y in shared.targets if y.stores]
            bound = [*sources.values(), *written]
            return [self._later(shared.step, sources, destinations, origins, bound)]
        return self._dispatch(shared.step, sources.get, destinations, origins)

    def _store(self, x: Tensor, buffer: Buffer, destinations: dict[Output, Destination]) -> Pass:
        """A pass that evaluates `x`, one word of its buffer a thread."""
        source = expression(x)
        count = source.size
        output = Output((count,), buffer.dtype)
        destinations[output] = Destination(buffer, x)
        per_word = max(32 // buffer.dtype.bits, 1)
        threads = ceil_div(count, per_word)
        flat = view(source, (count,), row_major((count,)))
        target = output.target((threads,), words=per_word > 1)
        step = each(
            "base/store.wgsl", threads, x=once(flat), y=target, twin=(), stored=buffer.dtype
        )
        return step._replace(work=count * x.cost if x.cost > 64 else 0)

    def _sources(self, job: Job) -> tuple[dict[Tensor, Buffer], int] | None:
        """The buffers that a job's passes read, and their bindings; `None` if one can fault."""
        sources: dict[Tensor, Buffer] = {}
        seen: set[Lazy] = set()
        stack: list[Lazy] = [x for x in (job.kernel, job.tensor and expression(job.tensor)) if x]
        aliases = 0
        while stack:
            x = stack.pop()
            if x in seen:
                continue
            seen.add(x)
            if x.faults:
                return None
            aliases += type(x) is Alias
            if isinstance(x, Tensor) and (buffer := self.buffer_of(x)) is not None:
                sources[x] = buffer
            else:
                stack += x.operands
        return sources, aliases + sum(buffer.pages for buffer in sources.values())

    def _later(
        self,
        step: Pass,
        sources: dict[Tensor, Buffer],
        destinations: dict[Output, Destination],
        origins: Sequence[str],
        bound: Sequence[Buffer],
    ) -> Deferred:
        settings = options()

        def make() -> Dispatch:
            with tracing(Context(settings)):
                (dispatch,) = self._dispatch(step, sources.get, destinations, origins)
            assert isinstance(dispatch, Dispatch)
            return dispatch

        return Deferred(bound, step.when, make)

    def _dispatch(
        self,
        step: Pass,
        buffer_of: Callable[[Tensor], Buffer | None],
        destinations: dict[Output, Destination],
        origins: Sequence[str],
    ) -> list[Step]:
        likeness = Likeness(step, buffer_of, destinations)
        generated = self._memory.constants.generated
        known, copies = generated.get(likeness.key), []
        if known is None:
            shader = Shader(step, buffer_of, destinations)
            known, copies = _Generated.of(shader, likeness), shader.copies
            if not copies:  # Their offsets depend on the sizes of the buffers.
                generated[likeness.key] = known
        own = dict(zip(known.parts, likeness.parts, strict=True))
        words = list(known.words)
        for position, fault in known.faults.items():
            words[position] = self._fault_code(own[fault])
        dispatch = Dispatch(
            label=known.label,
            code=known.code,
            buffers=[own.get(buffer, buffer) for buffer, _ in known.buffers],
            writable=[writable for _, writable in known.buffers],
            words=words,
            groups=select(step.when, step.groups, 0),
            work=step.work,
            when=step.when,
            nodes=list(dict.fromkeys([*origins, *[own[x].origin for x in known.fused]])),
        )
        return [*copies, dispatch]

    def _fault_code(self, fault: Fault) -> int:
        return self.faults.setdefault(fault, self._first_fault + len(self.faults))


def _find_sharing(schedule: Schedule) -> dict[Job, Shared]:
    if not options().fuse:
        return {}
    flow = Flow(schedule)
    chained = {job: chain for chain in find_chains(flow) for job in chain.jobs}
    return chained | {job: pair for pair in find_pairs(flow, chained) for job in pair.jobs}


def _scratch(kernel: Kernel, results: dict[Output, Destination]) -> dict[Output, Size]:
    """Each scratch buffer, and the condition under which a pass uses it."""
    used: dict[Output, Size] = {}
    for step, written in zip(kernel.passes, kernel.written):
        for output in written:
            if output not in results:
                used[output] = any_of(used.get(output, 0), step.when)
    return used
