"""Values that enter a segment: feeds, readbacks, and the results of loops and of the fallback."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.compiler.segment import Json
from onnxide.dtypes import Array, DType
from onnxide.ir.context import current
from onnxide.ir.guards import decide, specialize
from onnxide.ir.nodes import Input, Tensor, Uniform, Value, literal
from onnxide.ir.outcomes import HELD
from onnxide.ir.symbolic import MAX_EXACT, MAX_EXTENT, Expr, Size, equal, symbol
from onnxide.ir.views import inverse, permute
from onnxide.passes.lower import Memory

MASK_TYPES = ("int32", "int64")


class Entry:
    """Gives arriving values their symbols, and records how the executor finds those again.

    Values must be taken in the order in which they arrive.
    """

    def __init__(self, memory: Memory, symbols: int, blobs: Sequence[Array]) -> None:
        self._memory = memory
        self._blobs = blobs
        self._named: dict[tuple[str, int], Expr] = {}
        self.next_symbol = symbols
        self.slots: list[int] = []
        """For each arriving tensor, the id under which the run holds it, or -1."""
        self.symbols: list[tuple[int, int, str, int]] = []

    def _symbol(
        self, source: str, position: int, value: int, low: int, high: int, tensor: int = -1
    ) -> Expr:
        made = symbol(self.next_symbol, low, high, from_data=source != "dim")
        self.symbols.append((self.next_symbol, tensor % len(self.slots), source, position))
        self.next_symbol += 1
        current().values[made] = value
        return made

    def value(self, described: Any, declared: Sequence[int | str] | None = None) -> Value:
        """A value that stays with the executor. Dimensions that `declared` fixes stay fixed."""
        if not isinstance(described, dict):
            return None if described is None else [self._tensor(x, None) for x in described]
        return self._tensor(described, declared)

    def _tensor(self, described: Json, declared: Sequence[int | str] | None) -> Tensor:
        self.slots.append(self._memory.new_value())
        dims = described["dims"]
        if declared is None or len(declared) != len(dims):
            declared = ["?"] * len(dims)
        shape = [
            self._extent(axis, *pair) for axis, pair in enumerate(zip(dims, declared, strict=True))
        ]
        order = described.get("order")
        stored = tuple(shape[axis] for axis in order) if order else tuple(shape)
        dtype = HELD if described["type"] == HELD.name else dtypes.BY_NAME[described["type"]]
        context, tensor = current(), len(self.slots) - 1

        @cache
        def has_gaps() -> Size:
            """Looking costs every run a scan, so only a trace that asks gets the symbol."""
            if current() is not context or described["type"] not in MASK_TYPES or len(dims) != 2:
                return 0
            return self._symbol("gaps", 0, int(described.get("gaps", 0)), 0, 1, tensor)

        arrival = Input(stored, dtype, self.slots[-1], has_gaps)
        return permute(arrival, inverse(order)) if order else arrival

    def _extent(self, axis: int, value: int, declared: int | str) -> Size:
        own = self._symbol("dim", axis, value, 0, MAX_EXTENT)
        if isinstance(declared, int):
            return value if decide(equal(own, declared)) else own
        if declared == "?":
            return own
        shared = self._named.setdefault((declared, value), own)
        decide(equal(own, shared))
        return shared

    def contents(self, described: Json, *, as_bits: bool = False, low: int | None = None) -> Tensor:
        """A value that was read back, as a host tensor."""
        self.slots.append(-1)
        dtype = dtypes.BY_NAME[described["type"]]
        shape = tuple(
            specialize(self._symbol("dim", axis, extent, 0, MAX_EXTENT), "it is read on the host")
            for axis, extent in enumerate(described["dims"])
        )
        data = self._blobs[described["blob"]]
        array = dtypes.unpack(data, dtype, shape)
        if dtype.native and not dtype.is_float and not as_bits:
            least, most = _range(dtype)
            items = np.empty(array.size, object)
            for i, item in enumerate(array.reshape(-1).tolist()):
                value = min(max(int(item), least), most)
                items[i] = self._symbol("item", i, value, least if low is None else low, most)
            return literal(items.reshape(shape), dtype)
        words = np.frombuffer(data.tobytes() + bytes(-data.size % 4), np.uint32).tolist()
        symbols = [self._symbol("word", i, word, 0, 2**32 - 1) for i, word in enumerate(words)]
        if as_bits and math.prod(shape) == 1:
            bits = [word if dtype.bits >= 32 else word % 2**dtype.bits for word in symbols]
            return Uniform(shape, dtype, tuple(bits))
        for word in symbols:
            specialize(word, "the trace computes with this value")
        return literal(array.copy(), dtype)


def _range(dtype: DType) -> tuple[int, int]:
    if dtype is dtypes.BOOL:
        return 0, 1
    info = np.iinfo(dtype.numpy)
    return max(int(info.min), -MAX_EXACT), min(int(info.max), MAX_EXACT)


def signature(described: Any) -> Any:
    """The types and ranks that a segment was traced for."""
    if isinstance(described, dict):
        order = ",".join(map(str, described.get("order") or ()))
        return f"{described['type']}/{len(described['dims'])}/{order}"
    return "-" if described is None else f"[{' '.join(map(signature, described))}]"
