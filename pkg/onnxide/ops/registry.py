"""Operators are plain functions, and a function's signature is its schema.

Positional parameters are the node's inputs, and keyword-only ones its attributes. An attribute
that became an input in a later opset goes to the positional parameter of the same name.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from onnxide import dtypes
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.guards import present, specialize
from onnxide.ir.nodes import Input, Tensor, Value, from_constant, literal, unwrap
from onnxide.ir.outcomes import Outcome, Read
from onnxide.ir.symbolic import Expr, Size, whole
from onnxide.onnx_io.ir import Node, WeightInfo
from onnxide.ops.attributes import FORWARDED, check

# Annotations for inputs that the trace must know. One that is on the GPU is read back first.
HostSizes: TypeAlias = list[Size]
HostSize: TypeAlias = Size
HostInts: TypeAlias = list[int]
HostInt: TypeAlias = int
HostFloats: TypeAlias = list[float]
HostFloat: TypeAlias = float
HostTensor: TypeAlias = Tensor
"""A tensor whose `host` is set."""
UniformTensor: TypeAlias = Tensor
"""A scalar that travels as a uniform if it is a constant or a feed."""

_SPECIAL: dict[str, Callable[[Node, dict[str, Value]], Any]] = {
    "opset": lambda node, _: node.opset,
    "outputs": lambda node, _: len(node.outputs),
    "captures": lambda _, captures: captures,
    "node": lambda node, _: node,
}
"""Keyword parameters that are not attributes."""


def _require_numbers(x: Tensor) -> None:
    if not x.dtype.kind:
        raise ModelError(f"expected numbers, got {x.dtype}")


def _items(x: Tensor) -> list[Any]:
    assert x.host is not None
    _require_numbers(x)
    if x.host.dtype.hasobject:
        return [item if isinstance(item, (Expr, float)) else int(item) for item in x.host.flat]
    if not x.dtype.native:
        if x.dtype is not dtypes.BFLOAT16:
            raise UnsupportedError(f"{x.dtype} cannot be read as a parameter")
        widened = x.host.reshape(-1).view(np.uint16).astype(np.uint32) << 16
        return list(widened.view(np.float32).tolist())
    return list(x.host.reshape(-1).tolist())


def _fixed(x: Tensor) -> list[Any]:
    items = _items(x)
    for item in items:
        if isinstance(item, Expr):
            parts = (whole("low64", item), whole("high64", item)) if x.dtype.is_float else (item,)
            for part in parts:
                specialize(part, "the operator takes a fixed number here")
    return [present(item) for item in items]


def _whole(x: Tensor, items: list[Any]) -> list[Any]:
    if x.dtype.is_float:
        return [whole("trunc", item) for item in items]
    return [item if type(item) is Expr else int(item) for item in items]


def _only(items: list[Any]) -> Any:
    if len(items) != 1:
        raise ModelError(f"expected one value, got {len(items)}")
    return items[0]


_HOST: dict[str, Callable[[Tensor], Any]] = {
    "HostSizes": lambda x: _whole(x, _items(x)),
    "HostSize": lambda x: _only(_whole(x, _items(x))),
    "HostInts": lambda x: _whole(x, _fixed(x)),
    "HostInt": lambda x: _only(_whole(x, _fixed(x))),
    "HostFloats": lambda x: [float(item) for item in _fixed(x)],
    "HostFloat": lambda x: float(_only(_fixed(x))),
    "HostTensor": lambda x: x,
}


_REQUIRED = inspect.Parameter.empty
_MISMATCH = re.compile(r"(keyword argument|for argument|keyword-only argument:) '(.*?)'", re.DOTALL)


@dataclass(slots=True)
class _Parameter:
    name: str
    annotation: str
    default: Any
    sequence: bool | None = field(init=False)
    """Whether it takes a sequence; `None` if it takes any value."""
    on_host: Callable[[Tensor], Any] | None = field(init=False)
    as_it_is: bool = field(init=False)
    """Whether it takes a tensor as that."""

    def __post_init__(self) -> None:
        self.sequence = None if self.annotation == "Value" else self.annotation.startswith("list")
        self.on_host = _HOST.get(self.annotation)
        self.as_it_is = not self.sequence and not self.on_host


@dataclass(slots=True)
class _Signature:
    inputs: list[_Parameter] = field(default_factory=list)
    variadic: _Parameter | None = None
    attributes: dict[str, str] = field(default_factory=dict)
    """The annotation of each."""
    required: list[str] = field(default_factory=list)
    special: list[str] = field(default_factory=list)
    floats: dict[str, float] = field(default_factory=dict)
    """Defaults, rounded to float32 as every attribute is. Arithmetic on doubles can tell."""
    open_ended: bool = False
    reads: bool = False
    """Whether an input may have to be read back."""


class Operator:
    def __init__(
        self, function: Callable[..., Outcome], domain: str, name: str, since: int
    ) -> None:
        self.function = function
        self.domain = domain
        self.name = name
        self.since = since

    @cached_property
    def _signature(self) -> _Signature:
        found = _Signature()
        for name, parameter in inspect.signature(self.function).parameters.items():
            annotation = str(parameter.annotation).removesuffix(" | None")
            if parameter.kind is parameter.KEYWORD_ONLY:
                found.attributes[name] = annotation
                if name in _SPECIAL:
                    found.special.append(name)
                elif parameter.default is _REQUIRED:
                    found.required.append(name)
                elif isinstance(parameter.default, float):
                    found.floats[name] = float(np.float32(parameter.default))
            elif parameter.kind is parameter.VAR_KEYWORD:
                found.open_ended = True
            elif parameter.kind is parameter.VAR_POSITIONAL:
                optional = annotation != parameter.annotation
                found.variadic = _Parameter(name, annotation, None if optional else _REQUIRED)
            else:
                found.inputs.append(_Parameter(name, annotation, parameter.default))
            found.reads |= annotation in _HOST or annotation == "UniformTensor"
        return found

    def __call__(self, node: Node, values: Sequence[Value], captures: dict[str, Value]) -> Outcome:
        signature = self._signature
        inputs, extra = signature.inputs, len(values) - len(signature.inputs)
        if extra < 0:
            values = [*values, *[None] * -extra]
        elif signature.variadic:
            if not values:
                raise ModelError("expected at least one input")
            inputs = inputs + [signature.variadic] * extra
        elif extra and any(value is not None for value in values[len(inputs) :]):
            raise ModelError(f"expected at most {len(inputs)} inputs, got {len(values)}")
        if signature.reads and (waiting := self._to_read(inputs, values)):
            return self._read_first(node, values, captures, waiting)
        given = node.attributes.copy()
        arguments = [
            x if parameter.as_it_is and isinstance(x, Tensor) else _argument(parameter, x, given)
            for parameter, x in zip(inputs, values)
        ]
        for name in [*given]:
            if not name.startswith("_"):
                check(name, given[name], signature.attributes.get(name) or FORWARDED.get(name, ""))
            elif name.startswith("__"):  # ONNX leaves these to tools, for their own notes.
                del given[name]
            else:
                raise UnsupportedError(f"the GPU operator has no attribute {name}")
        for name in signature.special:
            given[name] = _SPECIAL[name](node, captures)
        for name in signature.required:
            if name not in given:
                raise ModelError(f"the attribute {name} is missing")
        if given and not signature.open_ended and not given.keys() <= signature.attributes.keys():
            unknown = [name for name in given if name not in signature.attributes]
            raise UnsupportedError(f"the GPU operator has no attribute {', '.join(unknown)}")
        try:
            return self.function(*arguments, **signature.floats | given)
        except TypeError as error:
            # Attributes that are passed on as `**keywords` meet their schema only further in.
            found = _MISMATCH.search(str(error)) if signature.open_ended else None
            if found and found[2] in node.attributes:
                raise UnsupportedError(f"the GPU operator has no attribute {found[2]}") from None
            if found and found[1].startswith("keyword-only") and found[2] in FORWARDED:
                raise ModelError(f"the attribute {found[2]} is missing") from None
            raise

    @staticmethod
    def _to_read(inputs: list[_Parameter], values: Sequence[Value]) -> dict[int, bool]:
        """The inputs to read back first, and whether as bits."""
        waiting = {}
        for position, (parameter, value) in enumerate(zip(inputs, values, strict=False)):
            if isinstance(value, Tensor) and value.host is None:
                if parameter.on_host:
                    _require_numbers(value)
                    waiting[position] = False
                elif parameter.annotation == "UniformTensor" and isinstance(unwrap(value), Input):
                    waiting[position] = True
        return waiting

    def _read_first(
        self,
        node: Node,
        values: Sequence[Value],
        captures: dict[str, Value],
        waiting: dict[int, bool],
    ) -> Read:
        as_bits = all(waiting.values())
        positions = [position for position, bits in waiting.items() if bits == as_bits]
        tensors = [x for position in positions if isinstance(x := values[position], Tensor)]

        def resume(*read: Tensor) -> Outcome:
            known = dict(zip(positions, read, strict=True))
            return self(node, [known.get(i, value) for i, value in enumerate(values)], captures)

        return Read(tensors, resume, as_bits)


def _argument(parameter: _Parameter, value: Value, attributes: dict[str, Any]) -> Any:
    name = parameter.name
    if value is None and name in attributes:
        given = attributes.pop(name)
        if isinstance(given, (np.ndarray, WeightInfo)):
            value = from_constant(given)
        else:
            number = "int" if parameter.annotation.startswith(("HostInt", "HostSize")) else "float"
            check(name, given, f"list[{number}]" if isinstance(given, (list, tuple)) else number)
            is_float = np.asarray(given).dtype.kind == "f" and given != []
            value = literal(given, dtypes.FLOAT32 if is_float else dtypes.INT64)
    if value is None:
        if parameter.default is _REQUIRED and parameter.sequence is not None:
            raise ModelError(f"the input {name} is missing")
        return None if parameter.default is _REQUIRED else parameter.default
    if isinstance(value, Tensor):
        if parameter.sequence:
            raise ModelError(f"the input {name} must be a sequence")
        return parameter.on_host(value) if parameter.on_host else value
    if parameter.sequence is False:
        raise ModelError(f"the input {name} must not be a sequence")
    return value


_OPERATORS: dict[tuple[str, str], list[Operator]] = {}
F = TypeVar("F", bound=Callable[..., Outcome])


def op(*, since: int = 1, domain: str = "", name: str | None = None) -> Callable[[F], F]:
    """Register a function as the operator of its name, from opset `since` to the next one."""

    def register(function: F) -> F:
        operator = Operator(function, domain, name or function.__name__, since)
        versions = _OPERATORS.setdefault((domain, operator.name), [])
        versions[:] = sorted([*versions, operator], key=lambda version: -version.since)
        return function

    return register


@cache
def operators() -> dict[tuple[str, str], list[Operator]]:
    """Every operator by domain and name, newest version first."""
    package = importlib.import_module("onnxide.ops")
    for module in pkgutil.iter_modules(package.__path__, "onnxide.ops."):
        importlib.import_module(module.name)
    return _OPERATORS


def find(node: Node) -> Operator | None:
    for version in operators().get((node.domain, node.op), ()):
        if version.since <= node.opset or not node.opset:
            return version
    return None
