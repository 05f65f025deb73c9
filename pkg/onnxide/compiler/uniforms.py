"""One list of fields gives a shader's uniform struct and the words that fill it."""

from __future__ import annotations

from collections.abc import Sequence

from onnxide.compiler.sizes import Size

_LAYOUT = {"u32": 4, "i32": 4, "f32": 4, "f16": 2, "vec2<u32>": 8}


class Uniforms:
    """Fields in the order they were added, laid out by WGSL's rules for the uniform space."""

    def __init__(self) -> None:
        self.fields: dict[str, str] = {}
        self.words: list[Size] = []
        self._end = 0

    def add(self, name: str, wgsl_type: str, *bits: Size) -> str:
        """Add a field, given as the bits of its components. Gives the WGSL that reads it."""
        size = _LAYOUT[wgsl_type]
        return self._place(name, wgsl_type, size, size, bits)

    def add_words(self, name: str, words: Sequence[Size]) -> str:
        """Add an array. Uniform arrays stride by 16 bytes, so it holds four words an element."""
        count = max(-(-len(words) // 4), 1)
        return self._place(name, f"array<vec4<u32>, {count}>", 16 * count, 16, words)

    def _place(self, name: str, wgsl_type: str, size: int, align: int, bits: Sequence[Size]) -> str:
        if name in self.fields:
            name = f"{name}_{len(self.fields)}"
        self.fields[name] = wgsl_type
        start = -(-self._end // align) * align
        self._end = start + size
        self.words += [0] * (-(-self._end // 4) - len(self.words))
        if start % 4:
            self.words[start // 4] += bits[0] * 65536
        else:
            self.words[start // 4 : start // 4 + len(bits)] = bits
        return f"u.{name}"
