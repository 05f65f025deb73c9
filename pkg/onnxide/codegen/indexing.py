"""Index arithmetic inside a generated function, with as few divisions as the shapes allow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from onnxide.ir.symbolic import Shape, Size, exact_quotient, product
from onnxide.ir.views import restride, row_major


class Index(NamedTuple):
    """A position in the row-major order of `shape`, as WGSL coordinates."""

    coordinates: tuple[str, ...]
    shape: Shape
    lanes: int = 1
    """With four lanes: the first of four neighbours, at a multiple of 4."""
    unit: Size = 4
    """A size that the kernel has promised to be a multiple of 4."""

    def aligned(self, size: Size) -> bool:
        return exact_quotient(size, 4) is not None or exact_quotient(size, self.unit) is not None

    def unrepeated(self, runs: tuple[tuple[Size, Size], ...], size: Size) -> Index | None:
        """If `runs` only repeat a tensor of `size`: the position in that, with no arithmetic."""
        strides = restride(runs, self.shape) or ()
        axes = zip(self.coordinates, self.shape, strides)
        kept = [axis for axis in axes if axis[1] != 1 and axis[2] != 0]
        coordinates, shape, steps = zip(*kept) if kept else ((), (), ())
        dense = kept and steps == row_major(shape) and product(shape) == size
        return Index(coordinates, shape, unit=self.unit) if dense else None


class Body:
    """The statements of one function."""

    def __init__(self, number: Callable[[str, Size], str]) -> None:
        self.number = number
        """Gives the WGSL for a size, from a hint at its name."""
        self.lines: list[str] = []
        self._names: dict[str, str] = {}
        self._flat: dict[Index, str] = {}

    def let(self, prefix: str, expression: str) -> str:
        if expression.isidentifier() or expression == "0u":
            return expression
        name = self._names.get(expression)
        if name is None:
            name = self._names[expression] = f"{prefix}{len(self.lines)}"
            self.lines.append(f"let {name} = {expression};")
        return name

    def flat(self, index: Index) -> str:
        if index not in self._flat:
            self._flat[index] = self._join(zip(index.coordinates, index.shape))
        return self._flat[index]

    def _join(self, axes: Iterable[tuple[str, Size]]) -> str:
        result = "0u"
        for coordinate, extent in axes:
            if result == "0u":
                result = coordinate if extent != 1 else result
            elif extent != 1:
                result = self.let("n", f"{result} * {self.number('extent', extent)} + {coordinate}")
        return result

    def coordinates(self, index: Index, shape: Sequence[Size]) -> list[str]:
        """The same position in another shape. Axes that both shapes share need no arithmetic."""
        if index.shape == tuple(shape):
            return list(index.coordinates)
        result = ["0u"] * len(shape)
        source = [axis for axis in zip(index.coordinates, index.shape, strict=True) if axis[1] != 1]
        target = [axis for axis, extent in enumerate(shape) if extent != 1]
        while target and source:
            joined, split = [source.pop()], [target.pop()]
            have, want = joined[0][1], shape[split[0]]
            while have != want and (source or target):
                if source and (not target or exact_quotient(want, have) is not None):
                    joined.insert(0, source.pop())
                    have = have * joined[0][1]
                else:
                    split.append(target.pop())
                    want = want * shape[split[-1]]
            rest = self._join(joined)
            for axis in split[:-1]:
                extent = self.number("extent", shape[axis])
                quotient = self.let("n", f"{rest} / {extent}")
                result[axis] = self.let("n", f"{rest} - {quotient} * {extent}")
                rest = quotient
            result[split[-1]] = rest
        return result

    def dot(self, coordinates: Sequence[str], strides: Sequence[Size], offset: Size = 0) -> str:
        terms = [
            coordinate if stride == 1 else f"{coordinate} * {self.number('stride', stride)}"
            for coordinate, stride in zip(coordinates, strides, strict=True)
            if stride != 0 and coordinate != "0u"
        ]
        if offset != 0:
            terms.append(self.number("offset", offset))
        return self.let("n", " + ".join(terms) or "0u")

    def lanes(self, index: Index) -> list[Index]:
        """Each lane of `index` by itself."""
        if index.lanes == 1:
            return [index]
        if index.shape and index.aligned(index.shape[-1]):
            *outer, last = index.coordinates
            shape = index.shape
        else:
            outer, last, shape = [], self.flat(index), (product(index.shape),)
        steps = [last] + [self.let("n", f"{last} + {lane}u") for lane in (1, 2, 3)]
        return [Index((*outer, step), shape) for step in steps]
