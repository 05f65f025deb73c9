"""Generates a shader from its `ShaderSpec`, and from nothing else."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import Number
from onnxide.codegen.indexing import Body, Index
from onnxide.codegen.render import Structure, render
from onnxide.codegen.spec import (
    Call,
    Load,
    Params,
    Reader,
    Report,
    ShaderSpec,
    Strided,
    Templated,
    Words,
    Writer,
)
from onnxide.codegen.uniforms import Uniforms
from onnxide.codegen.variables import Binding, Function, Snippet, Variable, variable_type
from onnxide.ir.elementwise import CONVERT, RETYPE
from onnxide.ir.symbolic import Expr, Shape, Size, product


class Shader(NamedTuple):
    label: str
    code: str
    words: list[Size]
    """Its uniforms."""
    bindings: list[int]
    """The spec's bindings in the shader's order, after the bundle if it has one."""
    fault_words: dict[int, int]
    """The words that are left for the codes of faults, each with its fault's number."""
    bundle_words: dict[int, int]
    """Those left for where in the bundle a binding starts, each with that binding."""


def generate(spec: ShaderSpec) -> Shader:
    return _Generator(spec).shader()


class _Generator:
    def __init__(self, spec: ShaderSpec) -> None:
        self._spec, self._bake = spec, spec.bake
        self._bound: dict[int, tuple[str, set[str]]] = {}
        """The name and the uses of each binding."""
        self._functions: list[Function | Snippet] = []
        self._snippets: dict[tuple[int, int], str] = {}
        self._values: dict[tuple[Body, int | None, Index], list[str]] = {}
        self._scalars: dict[int, str] = {}
        self._loads: dict[Body, tuple[str, int, str]] = {}
        """The name, binding and position of each function's latest load of a vector."""
        self._handed: int | None = None
        self._label = spec.template
        self._fault_words: dict[int, int] = {}
        self.uniforms = Uniforms()

    def shader(self) -> Shader:
        spec, uniforms = self._spec, self.uniforms
        uniforms.add("first_group", "u32", 0)
        uniforms.add("groups", "u32", spec.groups)
        params = self._parameters("", spec.params)
        starts, bundle_words = {}, {}
        for binding in spec.bundled:
            starts[binding] = uniforms.add(f"{self._bound[binding][0]}_start", "u32", 0)
            bundle_words[len(uniforms.words) - 1] = binding
        bindings = []
        for binding, (name, uses) in self._bound.items():
            dtype, pages = spec.bindings[binding]
            page_bytes, start = spec.page_bytes * (pages > 1), starts.get(binding)
            bindings.append(Binding(name, dtype, tuple(sorted(uses)), pages, page_bytes, start))
        parts = tuple(self._functions), tuple(bindings), tuple(uniforms.fields.items())
        code = render(Structure(spec.template, spec.threads, params, *parts))
        order = [binding for binding in self._bound if binding not in starts]
        label = _stem(self._label)
        return Shader(label, code, uniforms.words, order, self._fault_words, bundle_words)

    def _number(self, name: str, size: Size) -> str:
        # Zero stays a uniform: WGSL refuses to compile a division by a constant zero.
        if self._bake and type(size) is not Expr and size > 0:
            return f"{size}u"
        return self.uniforms.add(name, "u32", size)

    def _extents(self, name: str, shape: Shape) -> tuple[str, ...]:
        return tuple([self._number(f"{name}_extent{axis}", n) for axis, n in enumerate(shape)])

    def _parameters(self, prefix: str, params: Params) -> Params:
        return tuple([(name, self._parameter(prefix + name, value)) for name, value in params])

    def _parameter(self, name: str, param: Any) -> Any:
        if type(param) is Number:
            if param.type == "u32":
                return self._number(name, param.bits)
            if self._bake and param.type == "i32" and not isinstance(param.bits, Expr):
                return f"i32({param.bits})"
            return self.uniforms.add(name, param.type, param.bits)
        if type(param) is Reader:
            return self._reader(name, param)
        if type(param) is Writer:
            return self._writer(name, param)
        if type(param) is Report:
            self._bind(param.binding, "atomic", "fault")
            code = self.uniforms.add(name, "u32", 0)
            self._fault_words[len(self.uniforms.words) - 1] = param.fault
            return f"atomicMax(&fault_data[0], {code})"
        if type(param) is tuple:
            return tuple([self._parameter(f"{name}{i}", item) for i, item in enumerate(param)])
        return param

    def _bind(self, binding: int, use: str, name: str = "") -> str:
        if binding not in self._bound:
            self._bound[binding] = name or f"buffer{len(self._bound)}", set()
        name, uses = self._bound[binding]
        uses.add(use)
        return name

    def _open(self, shape: Shape, lanes: int) -> tuple[Body, Index, tuple[str, ...]]:
        names, parameters = _coordinates(len(shape))
        index = Index(names, shape, lanes, shape[-1] if lanes > 1 else 4)
        return Body(self._number), index, parameters

    def _reader(self, name: str, x: Reader) -> Variable:
        returns = variable_type(x.dtype, x.lanes)
        body, index, parameters = self._open(x.shape, x.lanes)
        body.lines.append(f"return {_gather(self._value(body, x.value, index), returns)};")
        self._functions.append(Function(f"read_{name}", parameters, returns, tuple(body.lines)))
        halves = x.fetches and self._halves(name, body, parameters)
        extents = self._extents(name, tuple(x.shape[axis] for axis in x.axes) or x.shape)
        return Variable(name, x.dtype, x.lanes, extents, halves=halves, axes=x.axes)

    def _halves(self, name: str, body: Body, parameters: tuple[str, ...]) -> bool:
        """If a reader only loads four float16, add a twin that leaves them in their two words."""
        loaded, binding, position = self._loads.get(body, (None, 0, ""))
        if (
            body.lines[-1] != f"return {loaded};"
            or self._spec.bindings[binding][0].name != "float16"
        ):
            return False
        lines = (*body.lines[:-2], f"return cell_{self._bound[binding][0]}({position} / 4u);")
        self._functions.append(Function(f"halves_{name}", parameters, "vec2<u32>", lines))
        return True

    def _writer(self, name: str, y: Writer) -> Variable:
        value_type = variable_type(y.dtype, y.lanes, atomic=y.atomic)
        body, index, parameters = self._open(y.shape, y.lanes)
        values = ["value"] if y.lanes == 1 else _lanes("value")
        if y.follows:
            self._values[body, self._handed, index] = [x.replace("value", "given") for x in values]
        self._handed = y.value
        if y.value is not None:
            self._values[body, y.result, index] = values
            values = self._value(body, y.value, index)
        if y.binding is not None:
            self._store(body, y, y.binding, index, values)
        parameters += (f"value: {value_type}", *[f"given: {value_type}"] * y.follows)
        returns = value_type if y.returns else None
        if returns:
            body.lines.append(f"return {_gather(values, returns)};")
        self._functions.append(Function(f"write_{name}", parameters, returns, tuple(body.lines)))
        words = None
        if y.readable and y.binding is not None:
            body, index, parameters = self._open(y.shape, y.lanes)
            loaded = self._load(body, y.binding, index)
            lines = (*body.lines, f"return {_gather(loaded, value_type)};")
            self._functions.append(Function(f"read_{name}", parameters, value_type, lines))
        if y.atomic and y.binding is not None:
            array = f"{self._bind(y.binding, 'atomic')}_data"
            words = array if self._spec.bindings[y.binding][1] == 1 else None
        extents = self._extents(name, y.shape)
        return Variable(name, y.dtype, y.lanes, extents, y.readable, True, words)

    def _store(self, body: Body, y: Writer, binding: int, index: Index, values: list[str]) -> None:
        places = [index]
        if y.transposed:
            shape, strides = y.transposed
            together = index.lanes == 4 and strides[-1] == 1 and index.aligned(shape[-1])
            places = [
                Index((body.dot(body.coordinates(x, shape), strides),), (product(shape),), x.lanes)
                for x in (places if together else body.lanes(index))
            ]
        if y.stored.bits == 64 and len(places) == 1:
            places = body.lanes(places[0])
        for lane, place in enumerate(places):
            use = "store4" if place.lanes == 4 else "store"
            value = _gather(values, f"vec4<{y.stored.wgsl}>") if place.lanes == 4 else values[lane]
            position = body.dot([body.flat(place)], [1], y.offset)
            body.lines.append(f"{use}_{self._bind(binding, use)}({position}, {value});")

    def _value(self, body: Body, position: int, index: Index) -> list[str]:
        """One WGSL value for each lane of `index`."""
        values = self._values.get((body, position, index))
        if values is None:
            x = self._spec.values[position]
            if isinstance(x, Load):
                values = self._load(body, x.binding, index)
            elif isinstance(x, Strided):
                values = self._strided(body, x, index)
            elif isinstance(x, Call):
                values = self._call(body, x, index)
            elif isinstance(x, Templated) and x.wide and index.lanes == 4:
                name = self._element(body, position, x, index)
                values = _lanes(name)
            elif isinstance(x, Templated):
                values = [self._element(body, position, x, lane) for lane in body.lanes(index)]
            else:
                assert isinstance(x, Words)
                values = [self._uniform(body, position, x, lane) for lane in body.lanes(index)]
            self._values[body, position, index] = values
        return values

    def _load(self, body: Body, binding: int, index: Index) -> list[str]:
        if index.lanes == 4 and self._spec.bindings[binding][0].bits <= 32:
            name = body.let("v", f"load4_{self._bind(binding, 'load4')}({body.flat(index)})")
            self._loads[body] = name, binding, body.flat(index)
            return _lanes(name)
        name = self._bind(binding, "load")
        return [body.let("v", f"load_{name}({body.flat(lane)})") for lane in body.lanes(index)]

    def _strided(self, body: Body, x: Strided, index: Index) -> list[str]:
        extents = [extent for extent, _ in x.runs]
        strides = [stride for _, stride in x.runs]
        if not any(stride != 0 for stride in strides):
            position = body.dot([], [], x.offset)
            return self._value(body, x.base, Index((position,), (x.base_size,))) * index.lanes
        if index.lanes == 4:
            neighbours = strides[-1] == 1 and all(map(index.aligned, (*strides[:-1], x.offset)))
            if not index.aligned(extents[-1]) or not (neighbours or strides[-1] == 0):
                return [self._strided(body, x, lane)[0] for lane in body.lanes(index)]
        lanes = 1 if strides[-1] == 0 else index.lanes
        needs_axes = x.offset == 0 and not isinstance(self._spec.values[x.base], Load)
        inner = index.unrepeated(x.runs, x.base_size) if needs_axes else None
        if inner is None:
            position = body.dot(body.coordinates(index, extents), strides, x.offset)
            inner = Index((position,), (x.base_size,), unit=index.unit)
        return self._value(body, x.base, inner._replace(lanes=lanes)) * (index.lanes // lanes)

    def _call(self, body: Body, x: Call, index: Index) -> list[str]:
        operands = [self._value(body, operand, index) for operand in x.operands]
        narrow = x.dtype.bits < 32 and x.dtype is not dtypes.BOOL
        rounds = narrow and (x.dtype.is_integer or x.function == CONVERT)
        opening = "" if x.function in (CONVERT, RETYPE) else f"{x.function}("
        if rounds:
            opening = f"decode_{x.dtype.name}(encode_{x.dtype.name}({opening}"
        closing = ")" * opening.count("(")
        return [body.let("v", f"{opening}{', '.join(lane)}{closing}") for lane in zip(*operands)]

    def _element(self, body: Body, position: int, x: Templated, index: Index) -> str:
        name = self._snippets.get((position, index.lanes))
        if name is None:
            if self._label == "base/store.wgsl":
                self._label = x.template
            name = self._snippets[position, index.lanes] = (
                f"{_stem(x.template)}{len(self._snippets)}"
            )
            extents = self._extents(name, tuple([x.shape[axis] for axis in x.axes]))
            params = self._parameters(
                f"{name}_", _widened(x.params) if index.lanes == 4 else x.params
            )
            snippet = Snippet(name, x.template, x.dtype, index.lanes, extents, params)
            self._functions.append(snippet)
        coordinates = body.coordinates(index, x.shape)
        at = ", ".join([coordinates[axis] for axis in x.axes]) or "0u"
        return body.let("v", f"{name}(array({at}))")

    def _uniform(self, body: Body, position: int, x: Words, index: Index) -> str:
        dtype = x.dtype
        field_type = "f16" if x.native_f16 else dtype.wgsl if dtype.bits >= 32 else "u32"
        if position not in self._scalars:
            self._scalars[position] = (
                self.uniforms.add("value", field_type, *x.words)
                if x.size == 1
                else self.uniforms.add_words("values", x.words)
            )
        code = self._scalars[position]
        if x.size != 1:
            i = body.flat(index)
            if dtype.bits == 64:
                code = f"select({code}[{i} / 2u].xy, {code}[{i} / 2u].zw, {i} % 2u == 1u)"
            else:
                code = f"bitcast<{field_type}>({code}[{i} / 4u][{i} % 4u])"
        if dtype.bits < 32:
            code = f"f32({code})" if x.native_f16 else f"decode_{dtype.name}({code})"
        return body.let("v", code)


def _widened(param: Any) -> Any:
    if isinstance(param, Reader):
        return param._replace(lanes=4)
    return tuple(map(_widened, param)) if type(param) is tuple else param


def _stem(template: str) -> str:
    return template.removesuffix(".wgsl").rpartition("/")[2]


@cache
def _coordinates(rank: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Their names, and their declarations as parameters."""
    names = tuple(f"c{axis}" for axis in range(rank))
    return names, tuple(f"{name}: u32" for name in names)


def _lanes(vector: str) -> list[str]:
    return [f"{vector}.x", f"{vector}.y", f"{vector}.z", f"{vector}.w"]


def _gather(values: list[str], vector_type: str) -> str:
    if len(values) == 1:
        return values[0]
    whole = values[0].removesuffix(".x")
    if values == _lanes(whole):
        return whole
    return f"{vector_type}({', '.join(values)})"
