"""If, Loop and Scan. A branch is traced when it is first taken, and a loop's body once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import DType
from onnxide.errors import ModelError
from onnxide.ir.context import current
from onnxide.ir.elementwise import cast, full
from onnxide.ir.guards import decide, require, specialize
from onnxide.ir.nodes import Tensor, Value, literal
from onnxide.ir.outcomes import HELD, Branch, Inline, Outcome, Read, Repeat, followed_by
from onnxide.ir.symbolic import MAX_EXACT, Expr, Shape, Size, all_of, equal, less_equal
from onnxide.ir.views import axis_index, move_axis, narrow, reshape
from onnxide.kernels.movement.rearrange import concat
from onnxide.onnx_io.infer import completed
from onnxide.onnx_io.ir import Graph, Model, ValueInfo
from onnxide.ops.registry import op

Captures = dict[str, Value]
_SIZE_TYPES = (dtypes.BOOL, dtypes.INT32, dtypes.INT64)


@op()
def If(condition: Tensor, *, then_branch: Graph, else_branch: Graph, captures: Captures) -> Outcome:
    branches = (then_branch, else_branch)

    def body(read: Tensor, invariant: list[Value]) -> Outcome:
        taken, other = branches[::-1] if decide(equal(_item(read), 0)) else branches
        return _with_captures(captures, invariant, lambda outer: _take(taken, other, outer))

    _single(condition, dtypes.BOOL, "the condition")
    shapes = [*map(_common_shape, then_branch.outputs, else_branch.outputs)]
    return Branch(body, condition, list(captures.values()), shapes)


def _common_shape(one: ValueInfo, other: ValueInfo) -> list[int | str] | None:
    if one.shape is None or other.shape is None or len(one.shape) != len(other.shape):
        return None
    return [a if a == b and isinstance(a, int) else "?" for a, b in zip(one.shape, other.shape)]


def _take(taken: Graph, other: Graph, captures: Captures) -> Inline:
    axes = {i: axis for i, axis in _appended(other).items() if i in current().kept}
    if not axes or _appended(taken):
        return Inline(taken, [], captures)

    # A decoder's first step makes the cache that the other branch will grow. Stored in the layout
    # for growing from the start, it needs no plan of its own for the second step.
    def lay_out(*results: Value) -> Outcome:
        return tuple(_growing(x, axes[i]) if i in axes else x for i, x in enumerate(results))

    return Inline(taken, [], captures, lay_out)


def _appended(branch: Graph) -> dict[int, int]:
    """The outputs that are an outer value with something joined to its end, and on which axis."""
    makers = {name: node for node in branch.nodes for name in node.outputs}
    axes = {}
    for position, output in enumerate(branch.outputs):
        node = makers.get(output.name)
        if node is None or (node.domain, node.op, len(node.inputs)) != ("", "Concat", 2):
            continue
        axis, head = node.attributes.get("axis"), node.inputs[0]
        if isinstance(axis, int) and head not in makers and head not in branch.constants:
            axes[position] = axis
    return axes


def _growing(x: Value, axis: int) -> Value:
    if not isinstance(x, Tensor) or not -x.rank <= axis < x.rank:
        return x
    return concat([narrow(x, axis, 0, 0), x], axis, growing=True)


@op()
def Loop(
    trips: Tensor | None = None,
    condition: Tensor | None = None,
    *initial: Value,
    body: Graph,
    captures: Captures,
) -> Outcome:
    require(len(body.inputs) == 2 + len(initial), f"its body must take {2 + len(initial)} inputs")
    require(len(body.outputs) > len(initial), "its body gives too few outputs")
    declared = body.outputs[1 + len(initial) :]
    # The body only runs while this holds. So one that passes it on needs no readback.
    going = reshape(literal(True), _declared_single(body.inputs[1], condition))

    def counter(iteration: Tensor) -> Tensor:
        return reshape(iteration, _declared_single(body.inputs[0]))

    def step(iteration: Tensor, carried: list[Value], invariant: list[Value]) -> Outcome:
        def enter(outer: Captures) -> Outcome:
            return Inline(body, [counter(iteration), going, *carried], outer, leave)

        return _with_captures(captures, invariant, enter)

    def leave(go_on: Value, *results: Value) -> Outcome:
        _check_tensors(results[len(initial) :])
        return _single(go_on, dtypes.BOOL, "the body's condition"), *results

    def finish(*results: Value) -> Outcome:
        final, stacked = results[: len(initial)], results[len(initial) :]
        if all(x is not None for x in stacked):
            return results
        if all(info.dtype for info in declared):
            return *final, *map(_declared_empty, _completed(body, captures)[1 + len(initial) :])

        def by_example(_: Value, *examples: Value) -> Outcome:
            return *final, *_empty_stacks(examples[len(initial) :])

        return Inline(
            body, [counter(literal(0, dtypes.INT64)), going, *initial], captures, by_example
        )

    # As in onnxruntime and onnx.reference, the body can end a loop that has no first condition.
    first = _single(condition, dtypes.BOOL, "the condition") if condition else literal(True)
    count = trips and _single(trips, dtypes.INT64, "the trip count")
    return Repeat(step, count, first, initial, list(captures.values()), len(declared), finish)


@op(since=9)
def Scan(
    *values: Tensor,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    captures: Captures,
) -> Outcome:
    states, inputs = _split_inputs(values, num_scan_inputs, body)
    inputs = [
        _directed(move_axis(x, axis_index(axis, x.rank), 0), backwards)
        for x, axis, backwards in _with_settings(inputs, scan_input_axes, scan_input_directions)
    ]

    def finish(final: Sequence[Tensor], stacked: Sequence[Tensor]) -> Outcome:
        settings = _with_settings(stacked, scan_output_axes, scan_output_directions)
        return *final, *(
            move_axis(_directed(x, backwards), 0, axis_index(axis, x.rank))
            for x, axis, backwards in settings
        )

    def step(carried: list[Tensor], slices: list[Tensor], outer: Captures) -> Inline:
        return Inline(body, [*carried, *slices], outer)

    return scan_steps(step, states, inputs, captures, len(body.outputs) - len(states), finish)


@op(name="Scan", since=8)
def batched_scan(
    lengths: Tensor | None = None,
    *values: Tensor,
    body: Graph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    captures: Captures,
) -> Outcome:
    """The first form: a scan along axis 1 for each item of a batch, each to its own length."""
    state_count = len(_split_inputs(values, num_scan_inputs, body)[0])
    scans = len(body.outputs) - state_count

    def step(carried: list[Tensor], slices: list[Tensor], outer: Captures) -> Inline:
        return Inline(body, [*carried, *slices], outer)

    def scan_item(_: list[Tensor], item: list[Tensor], outer: Captures) -> Read:
        states, inputs = item[:state_count], item[state_count : len(values)]
        longest = inputs[0].shape[0]

        def scan_to(*read: Tensor) -> Outcome:
            length = _item(read[0]) if read else longest
            fits = all_of(less_equal(0, length), less_equal(length, longest))
            require(fits, f"the length {length} is not between 0 and {longest}")
            settings = _with_settings(inputs, (), directions)
            cut = [_directed(narrow(x, 0, 0, length), backwards) for x, _, backwards in settings]

            def pad(final: Sequence[Tensor], stacked: Sequence[Tensor]) -> Outcome:
                rests = [_zeros((longest - x.shape[0], *x.shape[1:]), x.dtype) for x in stacked]
                return *final, *(concat(pair, 0) for pair in zip(stacked, rests))

            return scan_steps(step, states, cut, outer, scans, pad)

        return Read(item[len(values) :], scan_to)

    batch = [*values, lengths] if lengths else list(values)
    return scan_steps(
        scan_item, [], batch, captures, len(body.outputs), lambda _, items: tuple(items)
    )


def scan_steps(
    step: Callable[[list[Tensor], list[Tensor], Captures], Outcome],
    states: Sequence[Tensor],
    inputs: Sequence[Tensor],
    captures: Captures,
    scans: int,
    finish: Callable[[Sequence[Tensor], Sequence[Tensor]], Outcome],
) -> Outcome:
    """Run `step` along the first axis of `inputs`. It gives the new states, then `scans` slices."""
    require(all(x.rank for x in inputs), "a scalar cannot be scanned")
    length = inputs[0].shape[0]
    for x in inputs[1:]:
        require(equal(x.shape[0], length), f"the scanned lengths {length} and {x.shape[0]} differ")
    count = len(states)

    def body(iteration: Tensor, carried: list[Any], invariant: list[Any]) -> Outcome:
        at = _item(iteration)
        slices = [reshape(narrow(x, 0, at, 1), x.shape[1:]) for x in invariant[: len(inputs)]]
        carried = [_shaped_like(x, first.shape) for x, first in zip(carried, states)]

        def leave(*results: Value) -> Outcome:
            _check_tensors(results)
            return literal(True), *results

        def enter(outer: Captures) -> Outcome:
            return followed_by(step(carried, slices, outer), leave)

        return _with_captures(captures, invariant[len(inputs) :], enter)

    def by_example(*examples: Value) -> Outcome:
        return finish(states, _empty_stacks(examples[count:]))

    def then(*results: Any) -> Outcome:
        if any(x is None for x in results):
            # Nothing ran, so only a trace of the body, which is lazy, can tell types and shapes.
            slices = [_zeros(x.shape[1:], x.dtype) for x in inputs]
            return followed_by(step(list(states), slices, captures), by_example)
        final = [_shaped_like(x, first.shape) for x, first in zip(results, states)]
        return finish(final, [reshape(x, (length, *x.shape[1:])) for x in results[count:]])

    invariant = [*inputs, *captures.values()]
    return Repeat(body, literal(length, dtypes.INT64), None, states, invariant, scans, then)


def _with_captures(
    captures: Captures, inside: Sequence[Value], then: Callable[[Captures], Outcome]
) -> Outcome:
    """Name the outer values inside a loop. What was a size outside is one again, at no cost."""
    named = dict(zip(captures, inside, strict=True))
    sizes = {
        name: x
        for name, outer in captures.items()
        if isinstance(outer, Tensor) and isinstance(x := named[name], Tensor)
        if outer.host is not None and x.host is None and x.dtype in _SIZE_TYPES
        # A number that is read back is held as a double.
        if all(isinstance(item, Expr) or abs(int(item)) <= MAX_EXACT for item in outer.host.flat)
    }
    if not sizes:
        return then(named)
    return Read(list(sizes.values()), lambda *read: then(named | dict(zip(sizes, read))))


def _split_inputs(
    values: Sequence[Tensor], scanned: int, body: Graph
) -> tuple[list[Tensor], list[Tensor]]:
    require(0 < scanned <= len(values), f"it cannot scan {scanned} of {len(values)} inputs")
    require(len(body.inputs) == len(values), f"its body must take {len(values)} inputs")
    require(len(body.outputs) >= len(values) - scanned, "its body gives too few outputs")
    return list(values[:-scanned]), list(values[-scanned:])


def _with_settings(
    tensors: Sequence[Tensor], axes: Sequence[int], directions: Sequence[int]
) -> list[tuple[Tensor, int, int]]:
    count = len(tensors)
    require({len(axes), len(directions)} <= {0, count}, f"expected {count} axes and directions")
    return list(zip(tensors, axes or [0] * count, directions or [0] * count))


def _directed(x: Tensor, backwards: int) -> Tensor:
    return narrow(x, 0, x.shape[0] - 1, x.shape[0], -1) if backwards else x


def _shaped_like(x: Tensor, first: Shape) -> Tensor:
    """A state keeps its shape, so sizes that the model fixes stay fixed for the kernels."""
    require(x.rank == len(first), "a state changed its rank")
    shape = [was if isinstance(was, int) else now for now, was in zip(x.shape, first)]
    require(all_of(*map(equal, x.shape, shape)), "a state changed its shape")
    return reshape(x, shape)


def _item(x: Tensor) -> Size:
    assert x.host is not None
    item: Size = x.host.reshape(-1).tolist()[0]
    return item


def _single(value: Value, dtype: DType, what: str) -> Tensor:
    if not isinstance(value, Tensor) or value.dtype is not dtype:
        raise ModelError(f"{what} must be {dtype}, not {value}")
    require(equal(value.size, 1), f"{what} must be one value, not {value}")
    return reshape(value, ())


def _declared_single(info: ValueInfo, given: Tensor | None = None) -> Shape:
    """As in onnxruntime, a body that declares a counter or a condition with axes gets a vector."""
    shape = given.shape if info.shape is None and given else info.shape
    return (1,) if shape else ()


def _check_tensors(values: Sequence[Value]) -> None:
    tensors = all(isinstance(x, Tensor) and x.dtype is not HELD for x in values)
    require(tensors, "only tensors can be scan outputs")


def _empty_stacks(examples: Sequence[Any]) -> list[Tensor]:
    _check_tensors(examples)
    return [_zeros((0, *x.shape), x.dtype) for x in examples]


def _zeros(shape: Sequence[Size], dtype: DType) -> Tensor:
    if dtype is dtypes.STRING:
        return literal(np.full([specialize(n, "strings stay on the host") for n in shape], ""))
    return cast(full(shape, 0, dtypes.INT32), dtype)


def _completed(body: Graph, captures: Captures) -> list[ValueInfo]:
    """Its outputs, with the shapes that ONNX infers. Nothing else tells if it never runs."""
    if all(info.shape is not None for info in body.outputs):
        return body.outputs
    outer = [
        ValueInfo(name, x.dtype, tuple(n if isinstance(n, int) else "?" for n in x.shape))
        for name, x in captures.items()
        if isinstance(x, Tensor)
    ]
    return completed(
        Model(body, {node.domain: node.opset for node in body.nodes}),
        [*body.inputs, *outer],
        body.outputs,
    )


def _declared_empty(info: ValueInfo) -> Tensor:
    assert info.dtype is not None
    return _zeros((0, *(n if isinstance(n, int) else 0 for n in info.shape or ())), info.dtype)
