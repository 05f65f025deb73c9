"""Decides which lazy tensors get a buffer. The others are evaluated by whatever reads them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import Element, Kernel, Result, Shaded
from onnxide.dtypes import DType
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
    Uniform,
    View,
    Weight,
    byte_size,
    expression,
    reachable,
    under_views,
    unwrap,
)
from onnxide.ir.views import memory_order
from onnxide.passes.bindings import Bound, fits, operands_in, outputs_of
from onnxide.passes.memory import STATUS

RECOMPUTE = 2
"""Work up to this cost is repeated by each consumer instead of being stored."""
REREAD = 3
"""Work above this cost is stored before a consumer that reads it many times."""
LONGEST = 80
"""The most operations in one fused expression."""
_LENGTHS = {View: 0, Element: 3}
"""What does not count as one."""
DEEPEST = 4
"""The most templates that read one another in one shader. Each nests up to 11 branches, and drivers
give wrong values without a word: NVIDIA's from 14 templates on, and lavapipe from 80 branches."""

_EXPRESSIONS = frozenset([View, Elementwise, Element, Append])
_LEAVES = frozenset([Input, Weight, Literal])


@dataclass(eq=False, slots=True)
class Region:
    """Tensors that one shader evaluates at one and the same flat index."""

    entry: Tensor
    reread: bool
    constant: bool
    writes: Tensor | None = None
    """The stored tensor whose elements these are, at most transposed."""


class Schedule:
    """All that `roots` need, in the `order` to run in, and which of it is `stored`."""

    def __init__(self, roots: Iterable[Tensor], available: Container[Lazy]) -> None:
        self._available = available
        self.order = reachable(roots, lambda x: type(x) in _LEAVES or x in available)
        self.exact: set[Tensor] = set(roots)
        """Stored tensors whose bytes someone relies on. Others may be kept wider."""
        kinds: defaultdict[type, list[Any]] = defaultdict(list)
        for x in self.order:
            kinds[type(x)].append(x)
        self.appended: set[Append] = set(kinds[Append])
        self.results: list[Result] = kinds[Result]
        self.exact.update(self.appended, [x.head for x in self.appended])
        self.exact.update([x.base for x in kinds[Alias]])
        self.stored: set[Lazy] = {*self.exact, *self.results}
        self._measure(kinds[Kernel])
        self._regions = self._divide()
        if self._cut():
            self._regions = self._divide()

    def only_reader(self, x: Tensor) -> Tensor | None:
        """The expression that reads `x`, if nothing else needs it."""
        regions = self._regions.get(x, ())
        if x in self.exact or len(regions) != 1:
            return None
        return regions[0].writes or regions[0].entry

    def store_instead(self, tensor: Tensor, result: Result) -> None:
        self.stored.add(tensor)
        self.stored.remove(result)

    def has_buffer(self, x: Lazy) -> bool:
        """Whether a shader loads `x`. A uniform is one even where it is stored too."""
        if x in self.stored or x in self._available:
            return type(x) is not Uniform
        return type(x) in _LEAVES

    def storage_type(self, x: Tensor) -> DType:
        """Half-precision temporaries stay float32: fused or not, nothing overflows midway."""
        fixed = x.constant or x in self.exact or (isinstance(x, Result) and not x.output.fuse)
        widened = not fixed and x.dtype in (dtypes.FLOAT16, dtypes.BFLOAT16)
        return dtypes.FLOAT32 if widened else x.dtype

    def _measure(self, kernels: Sequence[Kernel]) -> None:
        """Each expression's cost if all of it fused, and the bytes that a constant comes from."""
        self._cost: dict[Lazy, int] = {}
        self._source_bytes: dict[Lazy, int] = {}
        self._after_kernel: set[Lazy] = set(self.results)
        after_kernel, source_bytes = self._after_kernel, self._source_bytes
        # What follows one kernel and feeds another will be stored, so it costs others nothing.
        read = {under_views(y) for x in kernels for y in x.operands}
        passed_on: dict[Lazy, int] = {}
        for x in self.order:
            if type(x) is View and x not in self.stored:
                if x.flat and x.base in after_kernel:
                    after_kernel.add(x)
                cost = passed_on.get(x.base, 0)
                # So will costly work under a broadcast, such as a gate for each channel.
                if cost and (cost <= REREAD or x.constant or not _spreads(x)):
                    passed_on[x] = cost
            elif type(x) in (Elementwise, Element) and x not in self.stored:
                if type(x) is Elementwise and not after_kernel.isdisjoint(x.operands):
                    after_kernel.add(x)
                cost = x.cost
                for operand in x.operands:
                    cost += passed_on.get(operand, 0)
                self._cost[x] = cost = min(cost, 1000)
                if not (x in read and x in after_kernel):
                    passed_on[x] = cost
            else:
                continue
            if x.constant:
                source_bytes[x] = sum([source_bytes.get(y) or _bytes(y) for y in x.operands])

    def _worth_storing(self, x: Tensor, regions: list[Region]) -> bool:
        cost = self._cost[x]
        is_dear = cost > RECOMPUTE or x in self._after_kernel
        shared = len(regions) > (1 if is_dear else 32)
        again = cost > REREAD and any(r.reread or (x.constant and not r.constant) for r in regions)
        return (shared or again or not options().fuse) and not (cost < 32 and self._is_bloated(x))

    def _is_bloated(self, x: Tensor) -> bool:
        """Storing a dequantised or repeated constant would undo its packing."""
        if x.constant:
            return _bytes(x) > max(1.5 * self._source_bytes[x], 1 << 16)
        return _bytes(x) > target().page_bytes

    def _divide(self) -> dict[Lazy, list[Region]]:
        """From consumers to producers, find the regions that evaluate each tensor."""
        regions: dict[Lazy, list[Region]] = {}

        def enter(x: Lazy, entered: list[Region]) -> None:
            if x not in regions:
                regions[x] = entered.copy()
            else:
                regions[x] += [region for region in entered if region not in regions[x]]

        def enter_operands(vertex: Shaded, outer: Region | None) -> None:
            inner: dict[Tensor, Region] = {}
            constant, again = (outer.constant, outer.reread) if outer else (vertex.constant, False)
            for operand, reread in vertex.reread.items():
                entry = unwrap(operand)
                if entry not in inner:
                    inner[entry] = Region(entry, again, constant)
                    enter(entry, [inner[entry]])
                inner[entry].reread |= reread

        for x in reversed(self.order):
            if type(x) is Kernel:
                enter_operands(x, None)
                continue
            if type(x) not in _EXPRESSIONS or (type(x) is View and x.flat):
                continue
            assert isinstance(x, Tensor)
            mine = regions.get(x, [])
            if x in self.stored or (type(x) is not View and self._worth_storing(x, mine)):
                self.stored.add(x)
                mine = [Region(unwrap(expression(x)), False, x.constant, x)]
            if type(x) is Elementwise:
                for operand in x.operands:
                    enter(unwrap(operand), mine)
            elif type(x) is View:
                spreads = _spreads(x)
                for region in mine:
                    direct = region.entry is x and region.writes and memory_order(x)
                    writes = region.writes if direct and _is_outermost(region) else None
                    inner = Region(x.base, region.reread or spreads, region.constant, writes)
                    enter(x.base, [inner])
            elif type(x) is Element:
                for region in mine:
                    enter_operands(x, region)
            else:
                enter(unwrap(expression(x)), mine)
        return regions

    def _cut(self) -> bool:
        """Store more where one shader would bind too many buffers, or grow too long or deep."""
        reads: dict[Lazy, set[Bound]] = {}
        length: dict[Lazy, int] = {}
        depth: dict[Lazy, int] = {}
        before = len(self.stored)
        for x in self.order:
            kind = type(x)
            if kind is Result or kind is Alias:
                continue
            if type(x) is View and x not in self.stored:  # What reads it will count for it.
                if x.base in length and x.base not in self.stored:
                    reads[x], length[x], depth[x] = reads[x.base], length[x.base], depth[x.base]
                else:
                    reads[x], length[x], depth[x] = {x.base}, 0, 0
                continue
            operands: Sequence[Lazy] = (x.tail,) if type(x) is Append else x.operands
            if type(x) is Element:  # A driver inlines each read, also of the same operand.
                operands = operands_in(x.params)
            written = outputs_of(x) if type(x) is Kernel else [x]
            while True:
                bound: set[Bound] = {STATUS} if x.faults else set()
                fused, total, below = [], _LENGTHS.get(kind, 1), 0
                for part in operands:
                    if part in length and part not in self.stored:
                        fused.append(part)
                        bound |= reads[part]
                        total += length[part]
                        below = max(below, depth[part])
                    else:
                        bound.add(part)
                reads[x], length[x], depth[x] = bound, total, below + (kind is Element)
                if not fused:
                    break
                crowded = not fits([*bound, *written])
                if crowded:
                    fused = [part for part in fused if len(reads[part]) > 1]
                    worst = max(fused, key=lambda part: len(reads[part]), default=None)
                elif depth[x] > DEEPEST:
                    worst = max(fused, key=depth.__getitem__)
                elif length[x] > LONGEST:
                    worst = max(fused, key=length.__getitem__, default=None)
                else:
                    break
                if worst is None or (not crowded and length[worst] < 8):
                    break
                views = []
                while isinstance(worst, View) and worst not in self.stored:
                    views.append(worst)
                    worst = worst.base
                self.stored.add(worst)
                for each in views:
                    reads[each], length[each], depth[each] = {worst}, 0, 0
        return len(self.stored) > before


def _spreads(x: View) -> bool:
    return x.size != x.base.size and 0 in [stride for _, stride in x.runs]


def _is_outermost(region: Region) -> bool:
    return region.writes is not None and region.entry is unwrap(expression(region.writes))


def _bytes(x: Lazy) -> int:
    return present(byte_size(x.size, x.dtype)) if isinstance(x, Tensor) else 0
