"""What a template sees: operands and outputs as objects that hide buffers, types and indexing.

Everything here is hashable, so that a shader's text can be looked up before Jinja runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.dtypes import DType
from onnxide.errors import LimitError, UnsupportedError

_LOADS = frozenset(["load", "load4"])
_ATOMIC = {(dtypes.INT32, 1), (dtypes.UINT32, 1), (dtypes.FLOAT32, 4), (dtypes.FLOAT16, 4)}


@cache
def variable_type(dtype: DType, lanes: int, *, atomic: bool = False) -> str:
    """The WGSL type of a value of a shader variable. Raises if its tensor cannot be seen so."""
    name = dtype.name if lanes == 1 else f"{dtype.name}x{lanes}"
    if atomic and (dtype, lanes) not in _ATOMIC:
        raise UnsupportedError(
            f"an atomic shader variable cannot be {name}: "
            "only int32, uint32, float32x4 and float16x4 can"
        )
    if not dtype.kind or lanes not in (1, 4) or (lanes == 4 and dtype.bits > 32):
        raise UnsupportedError(f"a shader variable cannot be {name}")
    return dtype.wgsl if lanes == 1 else f"vec4<{dtype.wgsl}>"


@dataclass(slots=True, unsafe_hash=True)  # Never changed, but a frozen class is slow to make.
class Variable:
    """An operand or an output. Coordinates are WGSL expressions of type `u32`."""

    name: str
    dtype: DType
    lanes: int
    extents: tuple[str, ...]
    readable: bool = True
    writable: bool = False
    atomic_words: str | None = None
    """The array that holds it as atomic words."""
    halves: bool = False
    """Whether `halves_<name>` gives what `at` does, as two words of float16."""
    axes: tuple[int, ...] = ()
    """For each coordinate, its place among the arguments of the reader, if that is another."""

    @property
    def rank(self) -> int:
        return len(self.extents)

    @property
    def kind(self) -> str:
        """The suffix of the library's functions for its values."""
        return self.dtype.kind

    @property
    def type(self) -> str:
        return variable_type(self.dtype, self.lanes)

    @property
    def Index(self) -> str:
        return f"array<u32, {max(self.rank, 1)}>"

    def extent(self, axis: int) -> str:
        return self.extents[axis]

    def at(self, *coordinates: Any) -> str:
        """The value at these coordinates."""
        if not self.readable:
            raise TypeError(f"{self.name} is read, so its Output needs fuse=False")
        return f"read_{self.name}({self._arguments(coordinates)})"

    def by_lane(self, expression: str) -> str:
        """A value of its type from a scalar `expression`, in which `#` picks the lane."""
        if self.lanes == 1:
            return expression.replace("#", "")
        return f"vec4({', '.join(expression.replace('#', f'.{lane}') for lane in 'xyzw')})"

    def read(self, index: str) -> str:
        """The value at a variable of type `Index`."""
        return self.at(*(f"{index}[{axis}]" for axis in range(self.rank)))

    def write(self, *arguments: Any, given: str = "") -> str:
        """A statement that takes the coordinates, then the value."""
        if not self.writable:
            raise TypeError(f"{self.name} cannot be written")
        coordinates = self._arguments(arguments[:-1])
        passed = filter(None, [coordinates, str(arguments[-1]), given])
        return f"write_{self.name}({', '.join(passed)})"

    def word(self, index: str) -> str:
        """A pointer to one of an atomic output's 32-bit words."""
        if self.atomic_words is None:
            raise LimitError(f"{self.name} is not atomic, or too large for one binding")
        return f"&{self.atomic_words}[{index}]"

    def _arguments(self, coordinates: Sequence[Any]) -> str:
        if len(coordinates) != self.rank:
            raise TypeError(f"{self.name} takes {self.rank} coordinates, not {len(coordinates)}")
        if self.axes:
            coordinates = [coordinates[self.axes.index(i)] for i in range(self.rank)]
        return ", ".join(map(str, coordinates))


class Function(NamedTuple):
    """A generated reader or writer."""

    name: str
    parameters: tuple[str, ...]
    returns: str | None
    lines: tuple[str, ...]


class Snippet(NamedTuple):
    """A per-element template, as a function."""

    name: str
    template: str
    dtype: DType
    lanes: int
    extents: tuple[str, ...]
    params: tuple[tuple[str, Any], ...]


class Binding(NamedTuple):
    """How a shader sees one buffer. templates/base/storage.wgsl makes its loads and stores."""

    name: str
    dtype: DType
    uses: tuple[str, ...]
    """Among load, load4, store, store4 and atomic."""
    pages: int
    page_bytes: int
    bundle_offset: str | None
    """The word at which it starts in the shared binding, if it has none of its own."""

    @property
    def writable(self) -> bool:
        return not _LOADS.issuperset(self.uses)

    @property
    def atomic(self) -> bool:
        """Whether words are atomic: on request, or because threads write parts of one."""
        uses, bits = self.uses, self.dtype.bits
        return (
            "atomic" in uses or (bits < 32 and "store" in uses) or (bits < 8 and "store4" in uses)
        )

    @property
    def cell_words(self) -> int:
        """The 32-bit words in one element of the bound array."""
        if self.dtype.bits == 64:
            return 2
        # A store to one component may touch the whole vector, so scalar stores need scalar cells.
        by_fours = "load4" in self.uses or "store4" in self.uses
        wide = by_fours and "store" not in self.uses and not self.atomic
        return max(self.dtype.bits // 8, 1) if wide else 1

    @property
    def word_type(self) -> str:
        plain = self.dtype.bits == 32 and not (self.atomic and self.dtype.is_float)
        return self.dtype.kind if plain else "u32"

    @property
    def cell_type(self) -> str:
        return self.word_type if self.cell_words == 1 else f"vec{self.cell_words}<{self.word_type}>"
