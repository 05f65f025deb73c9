"""Turns one pass, and all that fuses into it, into a shader's structure, uniforms and bindings.

Whatever the result depends on has to be part of the key in likeness.py.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import Element, Fault, Number, Output, Pass, Reading, Result, Writing
from onnxide.codegen.indexing import Body, Index
from onnxide.codegen.render import Structure
from onnxide.codegen.uniforms import Uniforms
from onnxide.codegen.variables import Binding, Function, Snippet, Variable, variable_type
from onnxide.dtypes import DType
from onnxide.errors import LimitError
from onnxide.ir.context import target
from onnxide.ir.elementwise import CONVERT, RETYPE
from onnxide.ir.nodes import Alias, Append, Elementwise, Tensor, Uniform, View, storage_root, unwrap
from onnxide.ir.symbolic import Expr, Shape, Size, ceil_div
from onnxide.ir.views import memory_order, row_major
from onnxide.passes.memory import STATUS, Buffer, Copy
from onnxide.passes.schedule import expression


@dataclass
class Destination:
    """Where an `Output` ends up: as it is, or after the expression that `tensor` stands for."""

    buffer: Buffer
    tensor: Tensor | None = None
    result: Result | None = None


@dataclass
class _Bound:
    name: str
    buffer: Buffer
    dtype: DType
    uses: set[str] = field(default_factory=set)
    bundle_offset: str | None = None


class Shader:
    """`structure` keys the text; `uniforms`, `buffers` and `copies` say how to dispatch it."""

    def __init__(
        self,
        step: Pass,
        buffer_of: Callable[[Tensor], Buffer | None],
        destinations: dict[Output, Destination],
    ) -> None:
        self._buffer_of = buffer_of
        self._destinations = destinations
        self._bake = step.bake
        self._bound: dict[tuple[Buffer, DType], _Bound] = {}
        self._functions: list[Function | Snippet] = []
        self._snippets: dict[Element, str] = {}
        self._values: dict[tuple[Body, Tensor, Index], list[str]] = {}
        self._scalars: dict[Tensor, str] = {}
        self._handed: Tensor | None = None
        self.fused: dict[Tensor, None] = {}
        """The work that it does besides the pass's own."""
        self.faults: dict[int, Fault] = {}
        """The words of `uniforms` that are left for the codes of faults."""
        self.copies: list[Copy] = []
        """Copies that must run first, to gather several buffers in one binding."""
        self.uniforms = Uniforms()
        self.uniforms.add("first_group", "u32", 0)
        self.uniforms.add("groups", "u32", step.groups)
        params = self._parameters("", step.params)
        self.buffers = self._fit_bindings()
        """Each binding in order, and whether it is writable."""
        page_bytes = target().page_bytes
        bindings = tuple(
            Binding(
                bound.name,
                bound.dtype,
                tuple(sorted(bound.uses)),
                bound.buffer.pages,
                page_bytes if bound.buffer.pages > 1 else 0,
                bound.bundle_offset,
            )
            for bound in self._bound.values()
        )
        fields = tuple(self.uniforms.fields.items())
        functions = tuple(self._functions)
        named = step.template == "base/store.wgsl" and self._snippets
        self.label = _stem((next(iter(self._snippets)) if named else step).template)
        self.structure = Structure(step.template, step.threads, params, functions, bindings, fields)

    def _number(self, name: str, size: Size) -> str:
        # Zero stays a uniform: WGSL refuses to compile a division by a constant zero.
        if self._bake and not isinstance(size, Expr) and size > 0:
            return f"{size}u"
        return self.uniforms.add(name, "u32", size)

    def _extents(self, name: str, shape: Shape) -> tuple[str, ...]:
        return tuple([self._number(f"{name}_extent{axis}", n) for axis, n in enumerate(shape)])

    def _parameters(self, prefix: str, params: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
        return tuple([(name, self._parameter(prefix + name, v)) for name, v in params.items()])

    def _parameter(self, name: str, param: Any) -> Any:
        if isinstance(param, Number):
            if param.type == "u32":
                return self._number(name, param.bits)
            if self._bake and param.type == "i32" and not isinstance(param.bits, Expr):
                return f"i32({param.bits})"
            return self.uniforms.add(name, param.type, param.bits)
        if isinstance(param, (Tensor, Reading)):
            return self._reader(name, param if isinstance(param, Reading) else Reading(param))
        if isinstance(param, (Output, Writing)):
            return self._writer(name, param if isinstance(param, Writing) else param.target())
        if isinstance(param, Fault):
            self._bind(STATUS, dtypes.UINT32, "atomic", "fault")
            code = self.uniforms.add(name, "u32", 0)
            self.faults[len(self.uniforms.words) - 1] = param
            return f"atomicMax(&fault_data[0], {code})"
        if type(param) in (list, tuple):
            return tuple([self._parameter(f"{name}{i}", item) for i, item in enumerate(param)])
        return param

    def _bind(self, buffer: Buffer, dtype: DType, use: str, name: str = "") -> str:
        bound = self._bound.get((buffer, dtype))
        if bound is None:
            name = name or f"buffer{len(self._bound)}"
            bound = self._bound[buffer, dtype] = _Bound(name, buffer, dtype)
        bound.uses.add(use)
        return bound.name

    def _open(self, shape: Shape, lanes: int) -> tuple[Body, Index, tuple[str, ...]]:
        names, parameters = _coordinates(len(shape))
        index = Index(names, shape, lanes, shape[-1] if lanes > 1 else 4)
        return Body(self._number), index, parameters

    def _reader(self, name: str, reading: Reading) -> Variable:
        x = reading.tensor
        returns = variable_type(x.dtype, reading.lanes)
        body, index, parameters = self._open(x.shape, reading.lanes)
        body.lines.append(f"return {_gather(self._value(body, x, index), returns)};")
        self._functions.append(Function(f"read_{name}", parameters, returns, tuple(body.lines)))
        return Variable(name, x.dtype, reading.lanes, self._extents(name, x.shape))

    def _writer(self, name: str, target: Writing) -> Variable:
        destination = self._destinations[target.output]
        buffer, lanes = destination.buffer, target.lanes
        dtype = dtypes.UINT32 if target.words else target.output.dtype
        stored = dtypes.UINT32 if target.words else buffer.dtype
        value_type = variable_type(dtype, lanes, atomic=target.atomic)
        body, index, parameters = self._open(target.shape, lanes)
        values = ["value"] if lanes == 1 else [f"value.{lane}" for lane in "xyzw"]
        offset: Size = 0
        if isinstance(destination.tensor, Append):
            offset = destination.tensor.head.size
            offset = offset * buffer.dtype.bits // 32 if target.words else offset
        places = [index]
        if target.follows:
            assert self._handed is not None
            self._values[body, self._handed, index] = [x.replace("value", "given") for x in values]
        self._handed = destination.tensor or destination.result
        if destination.result is not None and destination.tensor is not None:
            self._values[body, destination.result, index] = values
            values, places = self._epilogue(body, destination.tensor, destination.result, index)
        if stored.bits == 64 and len(places) == 1:
            places = body.lanes(places[0])
        for lane, place in enumerate(places if target.stores else ()):
            use = "store4" if place.lanes == 4 else "store"
            value = _gather(values, f"vec4<{stored.wgsl}>") if place.lanes == 4 else values[lane]
            position = body.dot([body.flat(place)], [1], offset)
            body.lines.append(f"{use}_{self._bind(buffer, stored, use)}({position}, {value});")
        parameters += (f"value: {value_type}", *[f"given: {value_type}"] * target.follows)
        returns = value_type if target.returns else None
        if returns:
            body.lines.append(f"return {_gather(values, returns)};")
        self._functions.append(Function(f"write_{name}", parameters, returns, tuple(body.lines)))
        readable = not target.output.fuse
        if readable:
            body, index, parameters = self._open(target.shape, lanes)
            loaded = self._load(body, buffer, stored, index)
            lines = (*body.lines, f"return {_gather(loaded, value_type)};")
            self._functions.append(Function(f"read_{name}", parameters, value_type, lines))
        words = f"{self._bind(buffer, stored, 'atomic')}_data" if target.atomic else None
        extents = self._extents(name, target.shape)
        words = words if buffer.pages == 1 else None
        return Variable(name, dtype, lanes, extents, readable, True, words)

    def _epilogue(
        self, body: Body, tensor: Tensor, result: Result, index: Index
    ) -> tuple[list[str], list[Index]]:
        """The values of `tensor` that one result gives, and where they go."""
        x = unwrap(expression(tensor))
        order = memory_order(x)
        if order is None or not isinstance(x, View):
            return self._value(body, x, index), [index]
        values = self._value(body, x.base, index)
        strides = row_major(x.shape)
        shape = [x.shape[axis] for axis in order]
        inverted = [strides[axis] for axis in order]
        together = index.lanes == 4 and inverted[-1] == 1 and index.aligned(shape[-1])
        places = []
        for source in [index] if together else body.lanes(index):
            position = body.dot(body.coordinates(source, shape), inverted)
            places.append(Index((position,), (x.size,), source.lanes))
        return values, places

    def _value(self, body: Body, x: Tensor, index: Index) -> list[str]:
        """One WGSL value for each lane of `index`."""
        values = self._values.get((body, x, index))
        if values is None:
            buffer = self._buffer_of(x)
            if buffer is not None:
                values = self._load(body, buffer, buffer.dtype, index)
            elif isinstance(x, Alias):
                buffer = self._buffer_of(storage_root(x))
                assert buffer is not None
                values = self._load(body, buffer, x.dtype, index)
            elif isinstance(x, View):
                values = self._view(body, x, index)
            elif isinstance(x, Elementwise):
                values = self._map(body, x, index)
            elif isinstance(x, Element):
                values = [self._element(body, x, lane) for lane in body.lanes(index)]
            else:
                assert isinstance(x, Uniform)
                values = [self._uniform(body, x, lane) for lane in body.lanes(index)]
            self._values[body, x, index] = values
        return values

    def _load(self, body: Body, buffer: Buffer, dtype: DType, index: Index) -> list[str]:
        if index.lanes == 4 and dtype.bits <= 32:
            name = body.let("v", f"load4_{self._bind(buffer, dtype, 'load4')}({body.flat(index)})")
            return [f"{name}.{lane}" for lane in "xyzw"]
        name = self._bind(buffer, dtype, "load")
        return [body.let("v", f"load_{name}({body.flat(lane)})") for lane in body.lanes(index)]

    def _view(self, body: Body, x: View, index: Index) -> list[str]:
        if x.flat:
            return self._value(body, x.base, index)
        extents = [extent for extent, _ in x.runs]
        strides = [stride for _, stride in x.runs]
        if not any(stride != 0 for stride in strides):
            position = body.dot([], [], x.offset)
            return self._value(body, x.base, Index((position,), (x.base.size,))) * index.lanes
        if index.lanes == 4:
            neighbours = strides[-1] == 1 and all(map(index.aligned, (*strides[:-1], x.offset)))
            if not index.aligned(extents[-1]) or not (neighbours or strides[-1] == 0):
                return [self._view(body, x, lane)[0] for lane in body.lanes(index)]
        lanes = 1 if strides[-1] == 0 else index.lanes
        position = body.dot(body.coordinates(index, extents), strides, x.offset)
        inner = Index((position,), (x.base.size,), lanes, index.unit)
        return self._value(body, x.base, inner) * (index.lanes // lanes)

    def _map(self, body: Body, x: Elementwise, index: Index) -> list[str]:
        self.fused[x] = None
        operands = [self._value(body, operand, index) for operand in x.operands]
        narrow = x.dtype.bits < 32 and x.dtype is not dtypes.BOOL
        rounds = narrow and (x.dtype.is_integer or x.function == CONVERT)
        values = []
        for lane in zip(*operands, strict=True):
            plain = x.function in (CONVERT, RETYPE)
            code = lane[0] if plain else f"{x.function}({', '.join(lane)})"
            if rounds:
                code = f"decode_{x.dtype.name}(encode_{x.dtype.name}({code}))"
            values.append(body.let("v", code))
        return values

    def _element(self, body: Body, x: Element, index: Index) -> str:
        name = self._snippets.get(x)
        if name is None:
            self.fused[x] = None
            name = self._snippets[x] = f"{_stem(x.template)}{len(self._snippets)}"
            extents = self._extents(name, tuple([x.shape[axis] for axis in x.axes]))
            params = self._parameters(f"{name}_", x.params)
            self._functions.append(Snippet(name, x.template, x.dtype, x.rank, extents, params))
        coordinates = body.coordinates(index, x.shape)
        at = ", ".join([coordinates[axis] for axis in x.axes]) or "0u"
        return body.let("v", f"{name}(array({at}))")

    def _uniform(self, body: Body, x: Uniform, index: Index) -> str:
        dtype = x.dtype
        native_f16 = dtype is dtypes.FLOAT16 and "shader-f16" in target().features and x.size == 1
        field_type = "f16" if native_f16 else dtype.wgsl if dtype.bits >= 32 else "u32"
        if x not in self._scalars:
            self._scalars[x] = (
                self.uniforms.add("value", field_type, *x.words)
                if x.size == 1
                else self.uniforms.add_words("values", x.words)
            )
        code = self._scalars[x]
        if x.size != 1:
            i = body.flat(index)
            if dtype.bits == 64:
                code = f"select({code}[{i} / 2u].xy, {code}[{i} / 2u].zw, {i} % 2u == 1u)"
            else:
                code = f"bitcast<{field_type}>({code}[{i} / 4u][{i} % 4u])"
        if dtype.bits < 32:
            code = f"f32({code})" if native_f16 else f"decode_{dtype.name}({code})"
        return body.let("v", code)

    def _fit_bindings(self) -> list[tuple[Buffer, bool]]:
        """Copy the smallest operands into one buffer if there are more than the device binds."""
        everything = list(self._bound.values())
        excess = sum(bound.buffer.pages for bound in everything) - target().bindings
        result: list[tuple[Buffer, bool]] = []
        if excess > 0:
            reads = [b for b in everything if b.uses <= {"load", "load4"} and b.buffer.pages == 1]
            chosen = sorted(reads, key=lambda bound: bound.buffer.present_bytes)[: excess + 1]
            starts: list[Size] = [0]
            for bound in chosen:
                starts.append(starts[-1] + ceil_div(bound.buffer.bytes, 16) * 16)
            bundle = Buffer.temporary(starts[-1], dtypes.UINT32)
            if len(chosen) <= excess or bundle.pages > 1:
                raise LimitError(
                    f"a kernel needs more than the {target().bindings} storage bindings of "
                    f"{target().page_bytes} bytes that the device has"
                )
            for bound, start in zip(chosen, starts, strict=False):
                bound.bundle_offset = self.uniforms.add(f"{bound.name}_start", "u32", start // 4)
                self.copies.append(Copy(bound.buffer, bundle, start))
            result.append((bundle, False))
        for bound in everything:
            if bound.bundle_offset is None:
                result.append((bound.buffer, not bound.uses <= {"load", "load4"}))
        return result


def _stem(template: str) -> str:
    return template.removesuffix(".wgsl").rpartition("/")[2]


@cache
def _coordinates(rank: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Their names, and their declarations as parameters."""
    names = tuple(f"c{axis}" for axis in range(rank))
    return names, tuple(f"{name}: u32" for name in names)


def _gather(values: list[str], vector_type: str) -> str:
    if len(values) == 1:
        return values[0]
    whole = values[0].removesuffix(".x")
    if values == [f"{whole}.{lane}" for lane in "xyzw"]:
        return whole
    return f"{vector_type}({', '.join(values)})"
