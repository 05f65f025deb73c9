"""One walk turns a pass, and all that fuses into it, into a `ShaderSpec`.

The spec is the generator's only input, and so its cache key. It names no buffer, tensor or node:
passes that differ only in those have equal specs. Its parts carry a `kind`, as tuples of different
types would otherwise be equal.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from onnxide import dtypes
from onnxide.codegen.dispatch import PLAIN, Element, Fault, Output, Pass, Reading, Result, Writing
from onnxide.dtypes import DType
from onnxide.ir.context import target
from onnxide.ir.nodes import (
    Alias,
    Append,
    Elementwise,
    Runs,
    Tensor,
    Uniform,
    View,
    expression,
    storage_root,
    unwrap,
)
from onnxide.ir.symbolic import Shape, Size
from onnxide.ir.views import memory_order, row_major

Params: TypeAlias = tuple[tuple[str, Any], ...]


class Load(NamedTuple):
    binding: int
    kind: str = "load"


class Strided(NamedTuple):
    base: int
    base_size: Size
    runs: Runs
    offset: Size
    kind: str = "strided"


class Call(NamedTuple):
    function: str
    dtype: DType
    operands: tuple[int, ...]
    kind: str = "call"


class Templated(NamedTuple):
    template: str
    shape: Shape
    dtype: DType
    axes: tuple[int, ...]
    params: Params
    wide: bool
    kind: str = "templated"


class Words(NamedTuple):
    dtype: DType
    size: Size
    words: tuple[Size, ...]
    native_f16: bool
    kind: str = "words"


Value: TypeAlias = Load | Strided | Call | Templated | Words | None
"""It refers to others by position. `None` is a kernel's result, on its way to being written."""


class Reader(NamedTuple):
    value: int
    shape: Shape
    dtype: DType
    lanes: int
    fetches: bool
    axes: tuple[int, ...] = ()
    kind: str = "reader"


class Writer(NamedTuple):
    binding: int | None
    """`None` if the value is only handed on."""
    shape: Shape
    dtype: DType
    stored: DType
    lanes: int
    offset: Size
    result: int | None
    """The value that the template gives."""
    value: int | None
    """The value that is written, which may be computed from `result`."""
    transposed: tuple[Shape, Shape] | None
    """The extents and strides by which it is scattered."""
    atomic: bool
    readable: bool
    returns: bool
    follows: bool
    kind: str = "writer"


class Report(NamedTuple):
    """A statement that reports the fault of this number."""

    binding: int
    fault: int
    kind: str = "report"


class ShaderSpec(NamedTuple):
    template: str
    threads: int
    groups: Size
    bake: bool
    params: Params
    values: tuple[Value, ...]
    bindings: tuple[tuple[DType, int], ...]
    """The type as which each is seen, and its pages."""
    page_bytes: int
    bundled: tuple[int, ...] = ()
    """The bindings that are copied into one, as the device has too few."""


class Storage(Protocol):
    dtype: DType
    pages: int


B = TypeVar("B", bound=Storage)


class Destination(NamedTuple, Generic[B]):
    """Where an `Output` ends up: as it is, or after the expression that `tensor` stands for."""

    buffer: B
    tensor: Tensor | None = None
    result: Result | None = None


class Description(Generic[B]):
    """A pass's `spec`, with the buffers, faults and nodes that its positions stand for."""

    def __init__(
        self,
        step: Pass,
        buffer_of: Callable[[Tensor], B | None],
        destinations: Mapping[Output, Destination[B]],
        status: B,
    ) -> None:
        self._buffer_of, self._destinations, self._status = buffer_of, destinations, status
        self._values: list[Value] = []
        self._positions: dict[Tensor, int] = {}
        self._bindings: dict[tuple[B, DType], int] = {}
        self.written: set[int] = set()
        self.faults: dict[Fault, int] = {}
        self.nodes = dict.fromkeys(step.nodes)
        """Those whose work it does besides the pass's own."""
        params = self._params(step.params)
        self.buffers = [buffer for buffer, _ in self._bindings]
        bindings = tuple([(dtype, buffer.pages) for buffer, dtype in self._bindings])
        values, page_bytes = tuple(self._values), target().page_bytes
        self.spec = ShaderSpec(
            step.template,
            step.threads,
            step.groups,
            step.bake,
            params,
            values,
            bindings,
            page_bytes,
        )

    def _params(self, params: dict[str, Any]) -> Params:
        return tuple(
            [
                item if type(item[1]) in PLAIN else (item[0], self._param(item[1]))
                for item in params.items()
            ]
        )

    def _param(self, param: Any) -> Any:
        kind = type(param)
        if kind is Reading:
            x, lanes, _, fetches, axes = param
            return Reader(self._value(x), x.shape, x.dtype, lanes, fetches, axes)
        if kind is tuple or kind is list:
            return tuple([item if type(item) in PLAIN else self._param(item) for item in param])
        if kind is Writing and param.only_reads:
            buffer = self._destinations[param.output].buffer
            self._values.append(Load(self._bind(buffer, buffer.dtype)))
            return Reader(len(self._values) - 1, param.shape, buffer.dtype, param.lanes, False)
        if kind is Writing or kind is Output:
            return self._writer(param if kind is Writing else param.target())
        if kind is Fault:
            binding = self._bind(self._status, dtypes.UINT32, written=True)
            return Report(binding, self.faults.setdefault(param, len(self.faults)))
        if isinstance(param, Tensor):
            return Reader(self._value(param), param.shape, param.dtype, 1, False)
        return param

    def _bind(self, buffer: B, dtype: DType, *, written: bool = False) -> int:
        binding = self._bindings.setdefault((buffer, dtype), len(self._bindings))
        if written:
            self.written.add(binding)
        return binding

    def _writer(self, writing: Writing) -> Writer:
        output = writing.output
        buffer, tensor, result = self._destinations[output]
        dtype, stored = (dtypes.UINT32,) * 2 if writing.words else (output.dtype, buffer.dtype)
        offset: Size = 0
        if isinstance(tensor, Append):
            offset = (
                tensor.head.size * buffer.dtype.bits // 32 if writing.words else tensor.head.size
            )
        given = value = None if result is None else self._value(result)
        transposed = None
        if result is not None and tensor is not None:
            x = unwrap(expression(tensor))
            if (order := memory_order(x)) and isinstance(x, View):
                strides = row_major(x.shape)
                transposed = tuple(x.shape[i] for i in order), tuple(strides[i] for i in order)
                x = x.base
            value = self._value(x)
        binding = self._bind(buffer, stored, written=True) if writing.stores else None
        flags = writing.atomic, not output.fuse, writing.returns, writing.follows
        layout = writing.shape, dtype, stored, writing.lanes, offset
        return Writer(binding, *layout, given, value, transposed, *flags)

    def _value(self, x: Tensor) -> int:
        x = unwrap(x)
        if x in self._positions:
            return self._positions[x]
        value: Value = None
        if type(x) is Uniform:
            native = x.dtype is dtypes.FLOAT16 and x.size == 1 and "shader-f16" in target().features
            value = Words(x.dtype, x.size, x.words, native)
        elif (buffer := self._buffer_of(x)) is not None:
            value = Load(self._bind(buffer, buffer.dtype))
        elif type(x) is View:
            value = Strided(self._value(x.base), x.base.size, x.runs, x.offset)
        elif type(x) is Elementwise:
            self.nodes[x.origin] = None
            value = Call(x.function, x.dtype, tuple([self._value(y) for y in x.operands]))
        elif type(x) is Element:
            self.nodes[x.origin] = None
            value = Templated(x.template, x.shape, x.dtype, x.axes, self._params(x.params), x.wide)
        elif type(x) is Alias:
            buffer = self._buffer_of(storage_root(x))
            assert buffer is not None
            value = Load(self._bind(buffer, x.dtype))
        else:
            assert isinstance(x, Result)
        position = self._positions[x] = len(self._values)
        self._values.append(value)
        return position
