"""Decides which lazy tensors get a buffer. The others are evaluated by whatever reads them."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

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
"""What does not count as one. Templates' branches nest, and past 80 levels lavapipe gives zeros."""

_LEAVES = (Input, Weight, Literal)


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
        self.order = reachable(roots, self.is_ready)
        self.exact: set[Tensor] = set(roots)
        """Stored tensors whose bytes someone relies on. Others may be kept wider."""
        self.appended = {x for x in self.order if isinstance(x, Append)}
        self.exact.update(self.appended, [x.head for x in self.appended])
        self.exact.update(x.base for x in self.order if isinstance(x, Alias))
        self.stored: set[Lazy] = set(self.exact)
        self.stored.update(x for x in self.order if isinstance(x, Result))
        self._measure()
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

    def is_ready(self, x: Lazy) -> bool:
        return isinstance(x, _LEAVES) or x in self._available

    def has_buffer(self, x: Lazy) -> bool:
        """Whether a shader loads `x`. A uniform is one even where it is stored too."""
        found = x in self.stored or isinstance(x, _LEAVES) or x in self._available
        return found and type(x) is not Uniform

    def storage_type(self, x: Tensor) -> DType:
        """Half-precision temporaries stay float32: fused or not, nothing overflows midway."""
        fixed = x.constant or x in self.exact or (isinstance(x, Result) and not x.output.fuse)
        widened = not fixed and x.dtype in (dtypes.FLOAT16, dtypes.BFLOAT16)
        return dtypes.FLOAT32 if widened else x.dtype

    def _measure(self) -> None:
        """Each expression's cost if all of it fused, and whether a buffer would be wasteful."""
        self._cost: dict[Lazy, int] = {}
        self._after_kernel: set[Lazy] = set()
        self._bloated: set[Lazy] = set()
        source_bytes: dict[Lazy, int] = {}
        # What follows one kernel and feeds another will be stored, so it costs others nothing.
        read = {under_views(y) for x in self.order if isinstance(x, Kernel) for y in x.operands}
        passed_on: dict[Lazy, int] = {}
        for x in self.order:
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

        for x in reversed(self.order):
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

    def _cut(self) -> bool:
        """Store more where one shader would bind too many buffers or grow too long."""
        reads: dict[Lazy, set[Bound]] = {}
        length: dict[Lazy, int] = {}
        before = len(self.stored)
        for x in self.order:
            if isinstance(x, (Result, Alias)):
                continue
            operands: Sequence[Lazy] = (x.tail,) if isinstance(x, Append) else x.operands
            if isinstance(x, Element):  # A driver inlines each read, also of the same operand.
                operands = operands_in(x.params)
            written = outputs_of(x) if isinstance(x, Kernel) else [x]
            while True:
                bound: set[Bound] = {STATUS} if x.faults else set()
                fused, total = [], _LENGTHS.get(type(x), 1)
                for part in operands:
                    if part in length and part not in self.stored:
                        fused.append(part)
                        bound |= reads[part]
                        total += length[part]
                    else:
                        bound.add(part)
                reads[x], length[x] = bound, total
                if not fused:
                    break
                crowded = not fits([*bound, *written])
                if crowded:
                    fused = [part for part in fused if len(reads[part]) > 1]
                    worst = max(fused, key=lambda part: len(reads[part]), default=None)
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
                    reads[each], length[each] = {worst}, 0
        return len(self.stored) > before


def _spreads(x: View) -> bool:
    return any(stride == 0 for _, stride in x.runs) and x.size != x.base.size


def _is_outermost(region: Region) -> bool:
    return region.writes is not None and region.entry is unwrap(expression(region.writes))


def _bytes(x: Lazy) -> int:
    return present(byte_size(x.size, x.dtype)) if isinstance(x, Tensor) else 0
