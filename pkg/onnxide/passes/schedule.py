"""Decides which lazy tensors get a buffer, and which kernel writes each one."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass

from onnxide.codegen.dispatch import Element, Kernel, Result, Shaded
from onnxide.ir.context import options, target
from onnxide.ir.guards import present
from onnxide.ir.nodes import (
    Alias,
    Append,
    Elementwise,
    Input,
    Lazy,
    Literal,
    Tensor,
    View,
    Weight,
    byte_size,
    under_views,
    unwrap,
)
from onnxide.ir.views import memory_order

RECOMPUTE = 2
"""Work up to this cost is repeated by each consumer instead of being stored."""
REREAD = 3
"""Work above this cost is stored before a consumer that reads it many times."""
LONGEST = 80
"""The most operations in one fused expression."""

_LEAVES = (Input, Weight, Literal)
_FAULTS = "faults"


@dataclass(eq=False, slots=True)
class Region:
    """Tensors that one shader evaluates at one and the same flat index."""

    entry: Tensor
    reread: bool
    constant: bool
    writes: Tensor | None = None
    """The stored tensor whose elements these are, at most transposed."""


@dataclass(eq=False)
class Job:
    """A kernel, a stored expression, or both: a kernel that writes through the expression."""

    kernel: Kernel | None
    tensor: Tensor | None
    twin: Tensor | None = None
    """A second expression that the same threads store: a cache's values, beside its keys."""


def expression(x: Tensor) -> Tensor:
    """What has to be evaluated to store `x`."""
    return x.tail if isinstance(x, Append) else x


class Schedule:
    """`jobs` in the order they run, and the tensors that they leave in buffers."""

    def __init__(self, roots: Iterable[Tensor], available: Container[Lazy]) -> None:
        self._available = available
        self._order = self._reach(roots)
        self.exact: set[Tensor] = set(roots)
        """Stored tensors whose bytes someone relies on. Others may be kept wider."""
        self.appended = {x for x in self._order if isinstance(x, Append)}
        self.exact.update(self.appended, [x.head for x in self.appended])
        self.exact.update(x.base for x in self._order if isinstance(x, Alias))
        self.stored: set[Lazy] = set(self.exact)
        self.stored.update(x for x in self._order if isinstance(x, Result))
        self._measure()
        regions = self._divide()
        if self._cut():
            regions = self._divide()
        self._regions = regions
        self.jobs = self._host(regions)

    def has_one_reader(self, x: Tensor) -> bool:
        return x not in self.exact and len(self._regions.get(x, ())) == 1

    def is_ready(self, x: Lazy) -> bool:
        return isinstance(x, _LEAVES) or x in self._available

    def _reach(self, roots: Iterable[Lazy]) -> list[Lazy]:
        seen = {root for root in roots if not self.is_ready(root)}
        stack = list(seen)
        while stack:
            for operand in stack.pop().operands:
                if operand not in seen and not self.is_ready(operand):
                    seen.add(operand)
                    stack.append(operand)
        return sorted(seen, key=lambda vertex: vertex.id)

    def _measure(self) -> None:
        """Each expression's cost if all of it fused, and whether a buffer would be wasteful."""
        self._cost: dict[Lazy, int] = {}
        self._after_kernel: set[Lazy] = set()
        self._bloated: set[Lazy] = set()
        source_bytes: dict[Lazy, int] = {}
        # What follows one kernel and feeds another will be stored, so it costs others nothing.
        read = {under_views(y) for x in self._order if isinstance(x, Kernel) for y in x.operands}
        passed_on: dict[Lazy, int] = {}
        for x in self._order:
            if isinstance(x, Result):
                self._after_kernel.add(x)
            if x in self.stored or not isinstance(x, (Elementwise, Element, View)):
                continue
            cost = x.cost + sum([passed_on.get(operand, 0) for operand in x.operands])
            self._cost[x] = min(cost, 1000)
            same_index = isinstance(x, Elementwise) or (isinstance(x, View) and x.flat)
            if same_index and not self._after_kernel.isdisjoint(x.operands):
                self._after_kernel.add(x)
            # So will costly work under a broadcast, such as a gate for each channel.
            spread = cost > REREAD and isinstance(x, View) and not x.constant and _spreads(x)
            if not spread and not (x in read and x in self._after_kernel):
                passed_on[x] = self._cost[x]
            if x.constant:
                # Storing a dequantised or repeated constant would undo its packing.
                parts = [source_bytes.get(part) or _bytes(part) for part in x.operands]
                source_bytes[x] = sum(parts)
                if _bytes(x) > max(1.5 * source_bytes[x], 1 << 16) and cost < 32:
                    self._bloated.add(x)
            elif not isinstance(x, View) and _bytes(x) > target().page_bytes and cost < 32:
                self._bloated.add(x)

    def _worth_storing(self, x: Lazy, regions: list[Region]) -> bool:
        if not isinstance(x, (Elementwise, Element)) or x in self._bloated:
            return False
        if not options().fuse:
            return True
        cost = self._cost[x]
        if len(regions) > 1 and (cost > RECOMPUTE or x in self._after_kernel or len(regions) > 32):
            return True
        again = any(r.reread or (x.constant and not r.constant) for r in regions)
        return again and cost > REREAD

    def _divide(self) -> dict[Lazy, list[Region]]:
        """From consumers to producers, find the regions that evaluate each tensor."""
        regions: dict[Lazy, list[Region]] = {}

        def enter(x: Lazy, *entered: Region) -> None:
            known = regions.get(x)
            if known is None:
                regions[x] = list(entered)
            else:
                known += [region for region in entered if region not in known]

        def enter_operands(vertex: Shaded, outer: Region | None) -> None:
            inner: dict[Tensor, Region] = {}
            for operand, reread in vertex.reread.items():
                entry = unwrap(operand)
                constant = outer.constant if outer else vertex.constant
                region = inner.get(entry)
                if region is None:
                    region = inner[entry] = Region(entry, False, constant)
                region.reread |= reread or bool(outer and outer.reread)
                enter(operand, region)

        for x in reversed(self._order):
            if isinstance(x, Kernel):
                enter_operands(x, None)
            if not isinstance(x, (View, Elementwise, Element, Append)):
                continue
            mine = regions.get(x, [])
            if x in self.stored or self._worth_storing(x, mine):
                self.stored.add(x)
                mine = [Region(unwrap(expression(x)), False, x.constant, x)]
            if isinstance(x, Append):
                enter(x.tail, *mine)
            elif isinstance(x, Element):
                for region in mine:
                    enter_operands(x, region)
            elif isinstance(x, View) and not x.flat:
                spreads = _spreads(x)
                for region in mine:
                    direct = region.entry is x and region.writes and memory_order(x)
                    writes = region.writes if direct and _is_outermost(region) else None
                    enter(x.base, Region(x.base, region.reread or spreads, region.constant, writes))
            else:
                for operand in x.operands:
                    enter(operand, *mine)
        return regions

    def _buffers(self, operands: Iterable[Lazy]) -> set[object]:
        found: set[object] = set()
        for operand in operands:
            if operand in self._reads and operand not in self.stored:
                found |= self._reads[operand]
            else:
                found.add(operand)
        return found

    def _cut(self) -> bool:
        """Store more where one shader would bind too many buffers or grow too long."""
        self._reads: dict[Lazy, set[object]] = {}
        length: dict[Lazy, int] = {}
        before, bindings = len(self.stored), target().bindings
        for x in self._order:
            if isinstance(x, (Result, Alias)):
                continue
            operands = (x.tail,) if isinstance(x, Append) else x.operands
            room = bindings - (_targets(x) if isinstance(x, Kernel) else 1)
            while True:
                fused = [part for part in operands if part in length and part not in self.stored]
                reads = self._buffers(operands)
                if x.faults:
                    reads.add(_FAULTS)
                self._reads[x] = reads
                length[x] = int(not isinstance(x, View)) + sum([length[part] for part in fused])
                if len(reads) > room:
                    fused = [part for part in fused if len(self._reads[part]) > 1]
                    worst = max(fused, key=lambda part: len(self._reads[part]), default=None)
                elif length[x] > LONGEST:
                    worst = max(fused, key=length.__getitem__, default=None)
                else:
                    break
                if worst is None or (len(reads) <= room and length[worst] < 8):
                    break
                views = []
                while isinstance(worst, View) and worst.base not in self.stored:
                    views.append(worst)
                    worst = worst.base
                if isinstance(worst, View):
                    views.append(worst)
                    worst = worst.base
                self.stored.add(worst)
                for each in views:
                    self._reads[each], length[each] = {worst}, 0
        return len(self.stored) > before

    def _host(self, regions: dict[Lazy, list[Region]]) -> list[Job]:
        """Let kernels write through the element-wise work that follows them."""
        hosts: dict[Lazy, Kernel] = {}
        for x in reversed(self._order if options().fuse else []):
            if not isinstance(x, Result) or x in self.exact or len(regions.get(x, ())) != 1:
                continue
            kernel, (region,) = x.kernel, regions[x]
            tensor = region.writes or region.entry
            if len(kernel.outputs) > 1 or not x.output.fuse or tensor is x or tensor in hosts:
                continue
            if tensor.constant != kernel.constant or present(expression(tensor).size - x.size):
                continue
            reads = (self._reads[tensor] - {x}) | self._reads[kernel]
            if len(reads) + _targets(kernel) <= target().bindings:
                hosts[tensor] = kernel
                self.stored.add(tensor)
                self.stored.remove(x)
        hosting = set(hosts.values())
        jobs: list[Job] = []
        for x in self._order:
            if isinstance(x, Kernel) and x not in hosting:
                jobs.append(Job(x, None))
            elif x in self.stored and isinstance(x, Tensor) and not isinstance(x, (Result, Alias)):
                if x not in hosts and jobs and self._are_twins(jobs[-1], x):
                    jobs[-1].twin = x
                else:
                    jobs.append(Job(hosts.get(x), x))
        return jobs

    def _are_twins(self, job: Job, x: Tensor) -> bool:
        first = job.tensor
        if not isinstance(first, Append) or not isinstance(x, Append) or job.kernel or job.twin:
            return False
        alike = first.tail.size == x.tail.size and first.dtype is x.dtype
        apart = first not in self._reads[x] and x.head is not first
        room = len(self._reads[first] | self._reads[x]) + 2 <= target().bindings
        small = max(_bytes(first), _bytes(x)) <= target().page_bytes
        aliased = any(isinstance(source, Alias) for source in self._reads[x])
        return alike and apart and room and small and not aliased and options().fuse


def _spreads(x: View) -> bool:
    return any(stride == 0 for _, stride in x.runs) and x.size != x.base.size


def _is_outermost(region: Region) -> bool:
    return region.writes is not None and region.entry is unwrap(expression(region.writes))


def _bytes(x: Lazy) -> int:
    return present(byte_size(x.size, x.dtype)) if isinstance(x, Tensor) else 0


def _targets(kernel: Kernel) -> int:
    return max(map(len, kernel.written), default=0)
