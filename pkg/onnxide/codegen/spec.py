"""Recognises a pass that is an earlier one on other buffers, so that its code is generated once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from onnxide.codegen.dispatch import Element, Fault, Output, Pass, Reading, Writing
from onnxide.codegen.shader import Destination
from onnxide.ir.nodes import Alias, Append, Elementwise, Tensor, Uniform, View, storage_root
from onnxide.passes.memory import Buffer
from onnxide.passes.schedule import expression


class Likeness:
    """All that `codegen.Shader` looks at in a pass, but for which buffers and nodes it is about.

    Passes with equal `key`s have the same shader and uniforms, and their `parts` (tensors, buffers
    and faults) correspond by position.
    """

    def __init__(
        self,
        step: Pass,
        buffer_of: Callable[[Tensor], Buffer | None],
        destinations: dict[Output, Destination],
    ) -> None:
        self._buffer_of = buffer_of
        self._destinations = destinations
        self.parts: dict[Any, int] = {}
        self.key = (step.template, step.threads, step.groups, step.bake, self._named(step.params))

    def _named(self, params: dict[str, Any]) -> Hashable:
        return (*params, *map(self._parameter, params.values()))

    def _parameter(self, param: Any) -> Hashable:
        kind = type(param)
        if kind is tuple or kind is list:
            return tuple(map(self._parameter, param))
        if kind is Reading:
            return Reading, param.lanes, self._tensor(param.tensor)
        if kind is Writing or kind is Output:
            return self._target(param if kind is Writing else param.target())
        if kind is Fault:
            return Fault, self._position(param)
        return (Reading, 1, self._tensor(param)) if isinstance(param, Tensor) else param

    def _position(self, part: Any) -> int:
        return self.parts.setdefault(part, len(self.parts))

    def _buffer(self, buffer: Buffer | None) -> Hashable:
        return buffer and (self._position(buffer), buffer.dtype, buffer.pages)

    def _target(self, target: Writing) -> Hashable:
        output = target.output
        destination = self._destinations[output]
        tensor, result = destination.tensor, destination.result
        offset = tensor.head.size if isinstance(tensor, Append) else 0
        epilogue = result and tensor and (self._tensor(result), self._tensor(expression(tensor)))
        buffer = self._buffer(destination.buffer)
        return Writing, output.dtype, output.fuse, target[1:], buffer, offset, epilogue

    def _tensor(self, x: Tensor) -> Hashable:
        if x in self.parts:
            return self.parts[x]
        self.parts[x] = len(self.parts)
        source: Hashable = None
        if (buffer := self._buffer_of(x)) is not None:
            return Buffer, x.shape, x.dtype, self._buffer(buffer)
        if isinstance(x, View):
            source = x.strides, x.offset, self._tensor(x.base)
        elif isinstance(x, Elementwise):
            source = x.function, *map(self._tensor, x.operands)
        elif isinstance(x, Element):
            source = x.template, x.axes, self._named(x.params)
        elif isinstance(x, Uniform):
            source = x.words
        elif isinstance(x, Alias):
            source = self._buffer(self._buffer_of(storage_root(x)))
        return type(x).__name__, x.shape, x.dtype, source
