"""Chooses how and where one node runs: its operator, its ONNX function body, or the CPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.compiler import registry
from onnxide.compiler.context import options
from onnxide.compiler.elementwise import cast
from onnxide.compiler.guards import present
from onnxide.compiler.outcomes import Fallback, Inline, Outcome
from onnxide.compiler.tensor import Literal, Tensor, Uniform, Value, literal
from onnxide.errors import UnsupportedError
from onnxide.graph import functions
from onnxide.graph.ir import Node

NO_F16 = "it computes in float16, the device lacks shader-f16, and emulate_f16 is off"


class Placement(NamedTuple):
    """Where a node ran: "gpu", "host" (worked out while tracing) or "cpu" (the fallback)."""

    node: str
    op: str
    place: str
    reason: str


def tensors_in(values: Any) -> Iterator[Tensor]:
    if isinstance(values, Tensor):
        yield values
    elif isinstance(values, (list, tuple)):
        for value in values:
            yield from tensors_in(value)


def is_fixed(value: Value) -> bool:
    """Whether the trace holds the value itself."""
    return value is None or (
        isinstance(value, (Literal, Uniform)) and value.constant and value.host is not None
    )


def place(
    node: Node, values: Sequence[Value], captures: dict[str, Value], *, narrow_doubles: bool
) -> tuple[Outcome, str]:
    """What the node gives, and a reason if that is not by its own GPU operator."""
    operator = registry.find(node)
    reason = f"there is no GPU operator for {node.op} at opset {node.opset}"
    if operator is not None:
        try:
            outcome = operator(node, values, captures)
        except UnsupportedError as error:
            reason = str(error)
        else:
            if not _needs_missing_f16(values, outcome):
                return outcome, ""
            return _fall_back(node, [*values, *captures.values()], NO_F16)
        if narrow_doubles and any(x.dtype is dtypes.FLOAT64 for x in tensors_in(values)):
            narrowed = _narrowed(operator, node, values)
            if narrowed is not None:
                return narrowed, "float64 inside a graph with none at its edges, done in float32"
    elif _needs_missing_f16(values, None):
        return _fall_back(node, [*values, *captures.values()], NO_F16)
    elif not any(x.dtype is dtypes.FLOAT64 or not x.dtype.kind for x in tensors_in(values)):
        types = [
            (x.dtype, tuple(map(present, x.shape))) if isinstance(x, Tensor) else None
            for x in values
        ]
        body = functions.expand(node, types) if functions.has_body(node) else None
        if body is not None:
            return Inline(body, values), "expanded from its ONNX function body"
    return _fall_back(node, [*values, *captures.values()], reason)


def _needs_missing_f16(values: Sequence[Value], outcome: Outcome) -> bool:
    if options().emulate_f16 or "shader-f16" in options().features:
        return False
    results = list(tensors_in(outcome))
    if results and all(x.host is not None for x in results):
        return False
    return any(x.dtype is dtypes.FLOAT16 for x in (*tensors_in(values), *results))


def _narrowed(operator: registry.Operator, node: Node, values: Sequence[Value]) -> Outcome:
    def convert(value: Any, source: dtypes.DType, target: dtypes.DType) -> Any:
        return cast(value, target) if isinstance(value, Tensor) and value.dtype is source else value

    try:
        outcome = operator(node, [convert(x, dtypes.FLOAT64, dtypes.FLOAT32) for x in values], {})
    except UnsupportedError:
        return None
    if not isinstance(outcome, (Tensor, tuple)):
        return None
    results = outcome if isinstance(outcome, tuple) else (outcome,)
    return tuple(convert(result, dtypes.FLOAT32, dtypes.FLOAT64) for result in results)


def _fall_back(node: Node, values: Sequence[Value], reason: str) -> tuple[Outcome, str]:
    varies = "Random" in node.op or node.op in ("Bernoulli", "Multinomial", "Dropout")
    if values and all(map(is_fixed, values)) and not varies and not node.captures:
        from onnxide.compiler.reference import evaluate

        results = evaluate(node, [x.host if isinstance(x, Tensor) else None for x in values])
        if all(hasattr(result, "dtype") for result in results):
            return tuple(literal(result) for result in results), ""
    if not options().cpu_fallback:
        raise UnsupportedError(f"it cannot run on the GPU, and cpu_fallback is off: {reason}")
    return Fallback(node, values), reason
