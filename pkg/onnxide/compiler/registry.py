"""Operators are plain functions, and a function's signature is its schema.

Positional parameters are the node's inputs, and keyword-only ones its attributes. An attribute
that became an input in a later opset goes to the positional parameter of the same name.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from onnxide import dtypes
from onnxide.compiler.attributes import FORWARDED, check
from onnxide.compiler.guards import present, specialize
from onnxide.compiler.outcomes import Outcome, Read
from onnxide.compiler.sizes import Expr, Size, whole
from onnxide.compiler.tensor import Arrival, Tensor, Value, from_constant, literal, unwrap
from onnxide.errors import ModelError, UnsupportedError
from onnxide.graph.ir import Node, Weight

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

_SPECIAL = ("opset", "outputs", "captures", "node")
"""Keyword parameters for the opset version, the number of outputs, outer values, and the node."""


def _items(x: Tensor) -> list[Any]:
    assert x.host is not None
    if x.host.dtype == object:
        return [item if isinstance(item, (Expr, float)) else int(item) for item in x.host.flat]
    if not x.dtype.native:
        if x.dtype is not dtypes.BFLOAT16:
            raise UnsupportedError(f"{x.dtype} cannot be read as a parameter")
        return list((x.host.view(np.uint16).astype(np.uint32) << 16).view(np.float32).flat)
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
    return [whole("trunc", item) for item in items] if x.dtype.is_float else items


def _only(items: list[Any]) -> Any:
    if len(items) != 1:
        raise ModelError(f"expected one value, got {len(items)}")
    return items[0]


_HOST: dict[str, Callable[[Tensor], Any]] = {
    "HostSizes": lambda x: _whole(x, _items(x)),
    "HostSize": lambda x: _only(_whole(x, _items(x))),
    "HostInts": lambda x: [int(item) for item in _fixed(x)],
    "HostInt": lambda x: int(_only(_fixed(x))),
    "HostFloats": lambda x: [float(item) for item in _fixed(x)],
    "HostFloat": lambda x: float(_only(_fixed(x))),
    "HostTensor": lambda x: x,
}


class _Parameter(NamedTuple):
    name: str
    annotation: str
    default: Any


class Operator:
    def __init__(
        self, function: Callable[..., Outcome], domain: str, name: str, since: int
    ) -> None:
        self.function = function
        self.domain = domain
        self.name = name
        self.since = since

    @cached_property
    def _signature(self) -> tuple[list[_Parameter], _Parameter | None, dict[str, _Parameter], bool]:
        inputs, variadic, attributes, open_ended = [], None, {}, False
        for name, parameter in inspect.signature(self.function).parameters.items():
            annotation = str(parameter.annotation).removesuffix(" | None")
            if parameter.kind is parameter.KEYWORD_ONLY:
                attributes[name] = _Parameter(name, annotation, parameter.default)
            elif parameter.kind is parameter.VAR_KEYWORD:
                open_ended = True
            elif parameter.kind is parameter.VAR_POSITIONAL:
                variadic = _Parameter(name, annotation, None)
            else:
                inputs.append(_Parameter(name, annotation, parameter.default))
        return inputs, variadic, attributes, open_ended

    def __call__(self, node: Node, values: Sequence[Value], captures: dict[str, Value]) -> Outcome:
        inputs, variadic, attributes, open_ended = self._signature
        if len(values) > len(inputs):
            if variadic is None and any(value is not None for value in values[len(inputs) :]):
                raise ModelError(f"expected at most {len(inputs)} inputs, got {len(values)}")
            inputs = inputs + [variadic] * (len(values) - len(inputs)) if variadic else inputs
        padded = [*values, *[None] * (len(inputs) - len(values))]
        waiting = self._to_read(inputs, padded)
        if waiting:
            return self._read_first(node, padded, captures, waiting)
        given = dict(node.attributes)
        arguments = [_argument(*pair, given) for pair in zip(inputs, padded, strict=False)]
        for name, value in given.items():
            known = attributes.get(name)
            if name.startswith("_"):
                raise UnsupportedError(f"the GPU operator has no attribute {name}")
            check(name, value, known.annotation if known else FORWARDED.get(name, ""))
        special = (node.opset, len(node.outputs), captures, node)
        given.update((k, v) for k, v in zip(_SPECIAL, special, strict=True) if k in attributes)
        for name, _, default in attributes.values():
            if default is inspect.Parameter.empty and name not in given:
                raise ModelError(f"the attribute {name} is missing")
        unknown = [] if open_ended else [name for name in given if name not in attributes]
        if unknown:
            raise UnsupportedError(f"the GPU operator has no attribute {', '.join(unknown)}")
        return self.function(*arguments, **given)

    @staticmethod
    def _to_read(inputs: list[_Parameter], values: list[Value]) -> dict[int, bool]:
        """The inputs to read back first, and whether as bits."""
        waiting = {}
        for position, (parameter, value) in enumerate(zip(inputs, values, strict=False)):
            if isinstance(value, Tensor) and value.host is None:
                if parameter.annotation in _HOST:
                    waiting[position] = False
                elif parameter.annotation == "UniformTensor" and isinstance(unwrap(value), Arrival):
                    waiting[position] = True
        return waiting

    def _read_first(
        self, node: Node, values: list[Value], captures: dict[str, Value], waiting: dict[int, bool]
    ) -> Read:
        as_bits = all(waiting.values())
        positions = [position for position, bits in waiting.items() if bits == as_bits]
        tensors = [x for position in positions if isinstance(x := values[position], Tensor)]

        def resume(*read: Tensor) -> Outcome:
            known = dict(zip(positions, read, strict=True))
            return self(node, [known.get(i, value) for i, value in enumerate(values)], captures)

        return Read(tensors, resume, as_bits)


def _argument(parameter: _Parameter, value: Value, attributes: dict[str, Any]) -> Any:
    name, annotation, default = parameter
    if value is None and name in attributes:
        given = attributes.pop(name)
        if isinstance(given, (np.ndarray, Weight)):
            value = from_constant(given)
        else:
            number = "int" if annotation.startswith(("HostInt", "HostSize")) else "float"
            check(name, given, f"list[{number}]" if isinstance(given, (list, tuple)) else number)
            is_float = np.asarray(given).dtype.kind == "f" and given != []
            value = literal(given, dtypes.FLOAT32 if is_float else dtypes.INT64)
    if value is None:
        if default is inspect.Parameter.empty and annotation != "Value":
            raise ModelError(f"the input {name} is missing")
        return None if default is inspect.Parameter.empty else default
    if annotation != "Value" and isinstance(value, list) != annotation.startswith("list"):
        raise ModelError(f"the input {name} must {'not ' * isinstance(value, list)}be a sequence")
    return _HOST[annotation](value) if annotation in _HOST and isinstance(value, Tensor) else value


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
    versions = operators().get((node.domain, node.op), ())
    return next((each for each in versions if each.since <= node.opset or not node.opset), None)
