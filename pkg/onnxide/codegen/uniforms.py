"""One list of fields gives a shader's uniform struct and the words that fill it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from onnxide.ir.symbolic import Size


class _Layout(NamedTuple):
    """In bytes."""

    component: int
    size: int
    align: int


_SCALAR_BYTES = {"u32": 4, "i32": 4, "f32": 4, "f16": 2}
_LAYOUTS = {
    # A vector of three is aligned like one of four, but the next field may use the gap.
    f"vec{n}<{scalar}>" if n > 1 else scalar: _Layout(size, n * size, (4 if n == 3 else n) * size)
    for scalar, size in _SCALAR_BYTES.items()
    for n in (1, 2, 3, 4)
}
_WORD = _LAYOUTS["u32"]


class Uniforms:
    """Fields in the order they were added, laid out by WGSL's rules for the uniform space.

    Values are given as the bits of their components, which may be size expressions. Adding a
    field gives the WGSL that reads it.
    """

    def __init__(self) -> None:
        self.fields: dict[str, str] = {}
        self.words: list[Size] = []
        self._end = 0

    def add(self, name: str, wgsl_type: str, *bits: Size) -> str:
        """Add a scalar or a vector."""
        layout = _LAYOUTS[wgsl_type]
        if len(bits) * layout.component != layout.size:
            raise TypeError(f"the {wgsl_type} {name} cannot be made of {len(bits)} components")
        return self._place(name, wgsl_type, layout, bits)

    def add_array(self, name: str, scalar: str, bits: Sequence[Size]) -> str:
        """Add an array. Uniform arrays stride by 16 bytes, so an element holds several values.

        Value `i` is at `[i / 4][i % 4]`, or for f16 at `[i / 8][i / 4 % 2][i % 4]`.
        """
        component = _SCALAR_BYTES[scalar]
        count = max(-(-len(bits) * component // 16), 1)
        element = f"vec4<{scalar}>"
        if scalar == "f16":
            element = "mat2x4<f16>"
            # WGSL aligns this type to 8 bytes, yet wants a uniform array at a multiple of 16.
            if 0 < self._end % 16 <= 8:
                self.add("padding", "vec2<u32>", 0, 0)
        layout = _Layout(component, 16 * count, 16)
        return self._place(name, f"array<{element}, {count}>", layout, bits)

    def add_words(self, name: str, words: Sequence[Size]) -> str:
        return self.add_array(name, "u32", words)

    def _place(self, name: str, wgsl_type: str, layout: _Layout, bits: Sequence[Size]) -> str:
        while name in self.fields:
            name = f"{name}_{len(self.fields)}"
        self.fields[name] = wgsl_type
        if layout == _WORD:  # As nearly all fields are.
            self.words += bits
            self._end = 4 * len(self.words)
            return f"u.{name}"
        start = -(-self._end // layout.align) * layout.align
        self._end = start + layout.size
        self.words += [0] * (-(-self._end // 4) - len(self.words))
        if layout.component == 4:
            self.words[start // 4 : start // 4 + len(bits)] = bits
        else:
            for half, value in enumerate(bits, start // 2):
                self.words[half // 2] += value * 65536 if half % 2 else value
        return f"u.{name}"
