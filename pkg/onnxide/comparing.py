"""`compare`: run a model beside `onnx.reference`, and find the first node that differs."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.compiler.compiler import Compiler, select_outputs
from onnxide.dtypes import Array
from onnxide.errors import Error, InputError
from onnxide.onnx_io import ir, order, write
from onnxide.runtime.session import Session, load

_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
_USUAL_TOLERANCE = 1e-3
_DRIFT = 10
"""How much further whole runs may be apart than single nodes: rounding adds up along a graph."""
_RANDOM = ("Bernoulli", "Multinomial", "Random")


@dataclass(frozen=True)
class Difference:
    """A node whose output is wrong."""

    node: str
    op: str
    output: str
    error: float
    """The largest absolute error; infinite if a shape, a type or a NaN differs."""
    detail: str
    fused: bool
    """Whether the node is right on its own, and wrong only when fused with others."""
    shaders: list[str] = field(repr=False)
    actual: Any = field(repr=False)
    expected: Any = field(repr=False)

    def __str__(self) -> str:
        when = ", only when fused" if self.fused else ""
        return f"node {self.node!r} ({self.op}) differs in {self.output!r}{when}: {self.detail}"


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found."""

    first: Difference | None
    checked: int
    """How many nodes agreed with the reference."""
    skipped: dict[str, str]
    """The nodes that could not be checked, with the reason."""

    @property
    def ok(self) -> bool:
        return self.first is None

    def __repr__(self) -> str:
        verdict = str(self.first or f"all {self.checked} checked nodes agree with the reference")
        reasons = [f"  {name}: {reason}" for name, reason in self.skipped.items()]
        if len(reasons) > 5:
            reasons[5:] = [f"  and {len(reasons) - 5} more"]
        return "\n".join([verdict, *["not checked:"] * bool(reasons), *reasons])


async def compare(
    model: Any, feeds: Mapping[str, Any], *, tolerance: float | None = None, **load_options: Any
) -> Comparison:
    """Check each node of `model`, which may be a session, against the CPU. See docs/debugging.md.

    The reference gets the inputs that the GPU gave the node, so an error is not blamed on the
    nodes after it, and a node that the reference lacks does not stop the search.
    """
    if tolerance is not None and not (isinstance(tolerance, (int, float)) and tolerance >= 0):
        raise InputError(f"tolerance must be a number that is not negative, not {tolerance!r}")
    if not isinstance(model, Session):
        async with await load(model, **load_options) as session:
            return await _Search(session, await session.wake_compiler(), feeds, tolerance).run()
    if load_options:
        raise InputError(f"a loaded session cannot take {', '.join(load_options)}")
    return await _Search(model, await model.wake_compiler(), feeds, tolerance).run()


class _Search:
    def __init__(
        self,
        session: Session,
        compiler: Compiler,
        feeds: Mapping[str, Any],
        tolerance: float | None,
    ) -> None:
        self._compiler = compiler
        self._session = session
        self._feeds = feeds
        self._tolerance = tolerance
        self._graph = graph = compiler.model.graph
        self._outputs = [info.name for info in graph.outputs]
        self._nodes = select_outputs(graph, [], self._outputs).nodes
        self._values: dict[str, Any] = {}
        """Every value, from a run in which all are outputs and so each is stored."""

    async def run(self) -> Comparison:
        names = [info.name for info in self._graph.inputs]
        names += [name for node in self._nodes for name in node.outputs if name]
        self._values = await self._session.run(self._feeds, outputs=names, seed=0)
        checked, skipped = 0, {}
        for node in self._nodes:
            if reason := _beyond_checking(node):
                skipped[node.name] = reason
                continue
            inputs = await self._inputs(node)
            try:
                expected = _reference(node, inputs)
            except Error as error:
                skipped[node.name] = str(error).replace("CPU fallback", "reference")
                continue
            if found := self._differs(node, self._values, expected, fused=False):
                return Comparison(found, checked, skipped)
            checked += 1
            if checked % 16 == 0:
                await asyncio.sleep(0)  # Lets the caller cancel.
        return Comparison(await self._search_fused(), checked, skipped)

    async def _inputs(self, node: ir.Node) -> list[Any]:
        from onnxide.runtime.save import read_weight

        known, constants = self._values, self._graph.constants
        names = (*node.inputs, *node.captures.values())
        inputs = [known[name] if name in known else constants.get(name) for name in names]
        inputs += write.weights_in(node)
        for position, x in enumerate(inputs):
            if isinstance(x, ir.WeightInfo):
                data = await read_weight(x, self._compiler, self._session.fetch_weight)
                inputs[position] = dtypes.unpack(data, x.dtype, x.shape)
            elif isinstance(x, (np.ndarray, list)):
                inputs[position] = x.copy()  # Some of the reference's operators work in place.
        return inputs

    async def _search_fused(self) -> Difference | None:
        """Bisect for the shortest start of the graph that goes wrong when it is left to fuse."""
        right, wrong = 0, len(self._nodes)
        found = await self._run_start(wrong) if wrong else None
        while found and wrong - right > 1:
            middle = (right + wrong) // 2
            if earlier := await self._run_start(middle):
                found, wrong = earlier, middle
            else:
                right = middle
        return found

    async def _run_start(self, count: int) -> Difference | None:
        """Run the first `count` nodes, storing only what the rest of the graph would read."""
        start, rest = self._nodes[:count], self._nodes[count:]
        needed = {name for node in rest for name in (*node.inputs, *node.captures.values())}
        needed.update(self._outputs)
        names = [name for node in start for name in node.outputs if name and name in needed]
        actual = await self._session.run(self._feeds, outputs=names, seed=0)
        for node in start:
            expected = {name: self._values[name] for name in node.outputs if name in actual}
            if found := self._differs(node, actual, expected, fused=True):
                return found
        return None

    def _differs(
        self, node: ir.Node, actual: dict[str, Any], expected: dict[str, Any], *, fused: bool
    ) -> Difference | None:
        # Where a value lies halfway between two levels, either is right.
        levels = int("Quant" in node.op or node.op.startswith("QLinear"))
        rule = _Rule(self._tolerance, _DRIFT if fused else 1, levels)
        for name, wanted in expected.items():
            if fault := rule.fault(actual[name], wanted):
                shaders = self._session.shaders(node.name)
                return Difference(
                    node.name, node.op, name, *fault, fused, shaders, actual[name], wanted
                )
        return None


def _reference(node: ir.Node, inputs: Sequence[Any]) -> dict[str, Any]:
    from onnxide.compiler.cpu_fallback import evaluate

    if _lacks_condition(node):
        node = replace(node, inputs=(node.inputs[0], f"{node.name} goes on", *node.inputs[2:]))
        inputs = [inputs[0], np.array(True), *inputs[2:]]
    return {name: x for name, x in zip(node.outputs, evaluate(node, inputs), strict=False) if name}


def _lacks_condition(node: ir.Node) -> bool:
    """The reference takes a loop's missing condition for false."""
    return node.op == "Loop" and node.inputs[1:2] == ("",)


def _beyond_checking(node: ir.Node) -> str | None:
    inner = [each for graph in order.subgraphs(node) for each in order.all_nodes(graph)]
    for each in (node, *inner):
        if each.op.startswith(_RANDOM) or (each.op == "Dropout" and any(each.inputs[2:])):
            return "it draws random numbers"
    if any(map(_lacks_condition, inner)):
        return "the reference cannot run an inner Loop that has no condition"
    return None


@dataclass(frozen=True)
class _Rule:
    """When two values count as the same."""

    tolerance: float | None
    factor: int
    levels: int

    def fault(self, actual: Any, expected: Any) -> tuple[float, str] | None:
        """The largest error and a description, unless they agree."""
        if isinstance(actual, list) and isinstance(expected, list):
            if len(actual) != len(expected):
                return np.inf, f"it holds {len(actual)} tensors, not {len(expected)}"
            return next(filter(None, map(self.fault, actual, expected)), None)
        if _spelled(actual) != _spelled(expected):
            return np.inf, f"it is {_spelled(actual)}, not {_spelled(expected)}"
        if not isinstance(actual, np.ndarray):
            return None
        with np.errstate(all="ignore"):
            errors = self._errors(actual, expected)
        if not errors.any():
            return None
        worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        detail = f"{np.count_nonzero(errors)} of {errors.size} elements are off; at {list(worst)}"
        return float(errors[worst]), f"{detail} it is {actual[worst]!s}, not {expected[worst]!s}"

    def _errors(self, actual: Array, expected: Array) -> Array:
        """Each element's absolute error, or zero where that is within the tolerance."""
        dtype = dtypes.from_numpy(expected.dtype)
        if not dtype.kind or expected.dtype.names:
            return np.where(actual == expected, 0, np.inf)
        ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
        errors = np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf)
        same = (actual == expected) | (np.isnan(ours) & np.isnan(theirs))
        if not dtype.is_float:
            errors = np.maximum(errors, 1)  # Doubles cannot tell large integers apart.
            return np.where(same | (errors <= self.levels), 0, errors)
        usual = _TOLERANCES.get(dtype.name, _USUAL_TOLERANCE)
        tolerance = self.factor * (usual if self.tolerance is None else self.tolerance)
        # A sum that cancels is off by a share of its neighbours' size, not of its own. A low
        # quantile stands for that size, since a mask may fill most of a tensor with huge values.
        sizes = np.abs(theirs[np.isfinite(theirs) & (theirs != 0)])
        floor = max(float(np.quantile(sizes, 0.25)) if sizes.size else 0, 0.01)
        close = np.isfinite(errors) & (errors <= tolerance * (np.abs(theirs) + floor))
        return np.where(same | close, 0, errors)


def _spelled(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{dtypes.from_numpy(value.dtype)}{list(value.shape)}"
    return "absent" if value is None else f"a {type(value).__name__}"
