"""Chooses how and where one node runs: its operator, its ONNX function body, or the CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.errors import UnsupportedError
from onnxide.ir.context import current, options, target
from onnxide.ir.elementwise import cast
from onnxide.ir.guards import present
from onnxide.ir.nodes import Literal, Tensor, Uniform, Value, from_constant, literal
from onnxide.ir.outcomes import Act, Fallback, Inline, Outcome, Read, followed_by
from onnxide.onnx_io import functions, order, schemas, write
from onnxide.onnx_io.ir import Node
from onnxide.ops import registry

NO_F16 = "it computes in float16, the device lacks shader-f16, and emulate_f16 is off"
NARROWED = 'its float64 arithmetic is done in float32, as precision="float32" asks'
_RANDOM = ("Bernoulli", "Dropout", "Multinomial", "Random")


class Placement(NamedTuple):
    """Where a node ran: "gpu", "host" (worked out while tracing) or "cpu" (the fallback)."""

    node: str
    op: str
    place: str
    reason: str
    rewrites: tuple[str, ...] = ()
    """Each rule that applied to it, or that declined and why."""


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


def place(node: Node, values: Sequence[Value], captures: dict[str, Value]) -> Outcome:
    """What the node gives. Where it runs is added to the trace's placements."""
    placing = _Placing(node, values, captures)
    operator = registry.find(node)
    if operator is None:
        return placing.without_operator(f"there is no GPU operator for {node.op}")
    return placing.attempt(operator, node, values, captures)


@dataclass(slots=True)
class _Placing:
    node: Node
    values: Sequence[Value]
    captures: dict[str, Value]

    @property
    def narrow_doubles(self) -> bool:
        return options().precision == "float32"

    def attempt(
        self, call: Callable[..., Outcome], *arguments: Any, narrowed: bool = False
    ) -> Outcome:
        """Try the GPU operator. It may refuse only after it has read an input back."""
        context = current()
        context.rounded = self.node.rounded
        try:
            outcome = call(*arguments)
        except UnsupportedError as error:
            if self.narrow_doubles and not narrowed and self._takes(dtypes.FLOAT64):
                return self.attempt(self._in_float32, narrowed=True)
            return self.without_operator(str(error))
        if (type(outcome) is Read or type(outcome) is Act) and outcome.then:
            return replace(outcome, then=partial(self.attempt, outcome.then, narrowed=narrowed))
        if not context.options.emulate_f16 and self._lacks_f16(outcome):
            return self._fall_back(NO_F16)
        if not narrowed and _on_host(outcome):
            self._record("host", "its result is a constant or an expression of sizes")
        else:
            self._record("gpu", NARROWED if narrowed else "it computes on tensor data")
        return outcome

    def without_operator(self, reason: str) -> Outcome:
        node = self.node
        if not options().emulate_f16 and self._lacks_f16(None):
            return self._fall_back(NO_F16)
        exact = self._takes(dtypes.FLOAT64) and not self.narrow_doubles
        storable = all(x.dtype.kind for x in tensors_in(self.values))
        # A body written for an operator that did refuse would only meet the same refusal.
        if storable and not exact and registry.find(node) is None:
            types = [
                (x.dtype, tuple(map(present, x.shape))) if isinstance(x, Tensor) else None
                for x in self.values
            ]
            body = functions.expand(node, types)
            if body is not None:
                self._record("gpu", "expanded from its ONNX function body")
                return Inline(body, self.values, self.captures)
        return self._fall_back(reason)

    def _record(self, where: str, reason: str) -> None:
        current().placements.append(Placement(self.node.name, self.node.op, where, reason))

    def _takes(self, dtype: dtypes.DType) -> bool:
        return any(x.dtype is dtype for x in tensors_in(self.values))

    def _lacks_f16(self, outcome: Outcome) -> bool:
        if "shader-f16" in target().features:
            return False
        if any(order.subgraphs(self.node)):  # The nodes inside are placed one by one.
            return False
        results = tuple(tensors_in(outcome))
        if results and _on_host(results):
            return False
        return self._takes(dtypes.FLOAT16) or any(x.dtype is dtypes.FLOAT16 for x in results)

    def _in_float32(self) -> Outcome:
        def convert(value: Any, source: dtypes.DType, target: dtypes.DType) -> Any:
            matches = isinstance(value, Tensor) and value.dtype is source
            return cast(value, target) if matches else value

        def widen(*results: Value) -> Outcome:
            return tuple(convert(x, dtypes.FLOAT32, dtypes.FLOAT64) for x in results)

        operator = registry.find(self.node)
        assert operator is not None
        values = [convert(x, dtypes.FLOAT64, dtypes.FLOAT32) for x in self.values]
        outcome = operator(self.node, values, self.captures)
        # Results take the type of the first float: a float32 to a float64 power is float32.
        lead = next(x.dtype for x in tensors_in(self.values) if x.dtype.is_float)
        return followed_by(outcome, widen) if lead is dtypes.FLOAT64 else outcome

    def _fall_back(self, reason: str) -> Outcome:
        node = self.node
        if not schemas.has_fallback(replace(node, opset=0)):
            raise UnsupportedError(f"it cannot run on the GPU, and has no CPU fallback: {reason}")
        weights = map(from_constant, write.weights_in(node))
        values = [*self.values, *self.captures.values(), *weights]
        constant = values and all(map(is_fixed, values)) and not node.op.startswith(_RANDOM)
        if constant and (options().cpu_fallback or options().cpu_constants):
            from onnxide.compiler.cpu_fallback import evaluate

            results = evaluate(node, [x.host if isinstance(x, Tensor) else None for x in values])
            if all(x is None or hasattr(x, "dtype") for x in results):
                self._record("host", "its inputs are constants")
                return tuple(None if x is None else literal(x) for x in results)
        if not options().cpu_fallback:
            if self._takes(dtypes.FLOAT64) and not self.narrow_doubles:
                reason += '; precision="float32" computes doubles in float32'
            raise UnsupportedError(f"it cannot run on the GPU, and cpu_fallback is off: {reason}")
        self._record("cpu", reason)
        return Fallback(node, values)


def _on_host(values: Any) -> bool:
    if isinstance(values, Tensor):
        return values.host is not None
    return isinstance(values, tuple) and all(x.host is not None for x in tensors_in(values))
