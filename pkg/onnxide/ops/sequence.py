"""Sequences and optionals. They cost nothing on the GPU.

A sequence is a list while the trace knows its items. One that a loop or a joined branch has touched
is held by the executor, and the trace knows only a symbol for its length.
"""

from __future__ import annotations

from typing import Any

from onnxide import dtypes
from onnxide.errors import LimitError, ModelError
from onnxide.ir.guards import decide, require, specialize
from onnxide.ir.nodes import Tensor, Value, literal
from onnxide.ir.outcomes import HELD, Act, Inline, Outcome, Repeat, followed_by
from onnxide.ir.symbolic import Size, all_of, ceil_div, equal, less, less_equal, minimum, select
from onnxide.ir.views import axis_index, move_axis, narrow, reshape, unsqueeze
from onnxide.kernels.movement.rearrange import concat
from onnxide.kernels.reduce.rows import drop_axes
from onnxide.onnx_io.ir import Graph
from onnxide.ops.registry import HostSize, HostTensor, op

MAX_LENGTH = 100_000
_PICKS = "it picks an item of a sequence"


def _is_held(value: Value) -> bool:
    return isinstance(value, Tensor) and value.dtype is HELD


def _length(items: Value) -> Size:
    if isinstance(items, list):
        return len(items)
    if items is None or not _is_held(items):
        raise ModelError("its first input must be a sequence")
    return items.shape[0]


def _position(position: Size, items: Value, *, or_end: bool = False) -> Size:
    count = _length(items)
    within = all_of(less_equal(-count, position), less(position, count + int(or_end)))
    require(within, f"position {position} is out of range for a sequence of {count}")
    return select(less(position, 0), position + count, position)


def _act(action: str, items: Value, at: Size, *item: Tensor) -> Act:
    return Act(action, [items, literal(at, dtypes.INT64), *item])


def _of_one_type(items: list[Tensor]) -> list[Tensor]:
    require(len({item.dtype for item in items}) <= 1, "a sequence holds tensors of one type")
    return items


@op()
def SequenceEmpty(*, dtype: int = 1) -> list[Tensor]:
    dtypes.from_onnx(dtype)
    return []


@op()
def SequenceConstruct(*items: Tensor) -> list[Tensor]:
    return _of_one_type(list(items))


@op()
def SequenceLength(items: Value) -> Tensor:
    return literal(_length(items), dtypes.INT64)


@op()
def SequenceAt(items: Value, position: HostSize) -> Outcome:
    at = _position(position, items)
    return items[specialize(at, _PICKS)] if isinstance(items, list) else _act("at", items, at)


@op()
def SequenceInsert(items: Value, x: Tensor, position: HostSize | None = None) -> Outcome:
    require(not _is_held(x), "the input x must not be a sequence")
    at = _length(items) if position is None else _position(position, items, or_end=True)
    if not isinstance(items, list):
        return _act("insert", items, at, x)
    at = specialize(at, _PICKS)
    return _of_one_type([*items[:at], x, *items[at:]])


@op()
def SequenceErase(items: Value, position: HostSize = -1) -> Outcome:
    at = _position(position, items)
    if not isinstance(items, list):
        return _act("erase", items, at)
    at = specialize(at, _PICKS)
    return items[:at] + items[at + 1 :]


@op()
def ConcatFromSequence(items: Value, *, axis: int, new_axis: int = 0) -> Outcome:
    require(less(0, _length(items)), "the sequence is empty")
    if isinstance(items, list):
        return concat([unsqueeze(item, axis) for item in items] if new_axis else items, axis)

    def merge(stacked: Tensor | None) -> Outcome:
        if stacked is None:
            require(not new_axis, "the items of the sequence differ in shape")
            return _join_ragged(items, axis)
        at = axis_index(axis, stacked.rank - (not new_axis))
        x = move_axis(stacked, 0, at)
        if new_axis:
            return x
        return reshape(x, (*x.shape[:at], x.shape[at] * x.shape[at + 1], *x.shape[at + 2 :]))

    return Act("stack", [items], merge)


def _join_ragged(items: Value, axis: int) -> Outcome:
    """The executor joins along the first axis only, so a loop first brings `axis` there."""

    def turn(iteration: Tensor, carried: list[Value], invariant: list[Value]) -> Outcome:
        def append(x: Tensor) -> Outcome:
            turned = SequenceInsert(carried[0], move_axis(x, axis_index(axis, x.rank), 0))
            return followed_by(turned, lambda longer: (literal(True), longer))

        return Act("at", [invariant[0], iteration], append)

    def join(turned: Value) -> Outcome:
        return Act("join", [turned], lambda x: move_axis(x, 0, axis_index(axis, x.rank)))

    trips = literal(_length(items), dtypes.INT64)
    return Repeat(turn, trips, None, [[]], [items], 0, join)


@op()
def SplitToSequence(
    x: Tensor, split: HostTensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    axis = axis_index(axis, x.rank)
    extent = x.shape[axis]
    is_sizes = split is None or (split.dtype.is_integer and split.rank <= 1)
    require(is_sizes, "split must be an integer, or a list of them")
    given: Any = 1 if split is None or split.host is None else split.host.tolist()
    lengths: list[Size] = given if isinstance(given, list) else _chunks(extent, given)
    parts: list[Tensor] = []
    start: Size = 0
    for length in lengths:
        fits = less_equal(0, length) * less_equal(start + length, extent)
        require(fits, f"a part of {length} does not fit in axis {axis}, of size {extent}")
        parts.append(narrow(x, axis, start, length))
        start = start + length
    require(equal(start, extent), f"the parts add up to {start}, not {extent}")
    # ONNX ignores keepdims beside any `split`, and onnxruntime only beside a list.
    drops = not keepdims and not isinstance(given, list) and decide(equal(given, 1))
    return [drop_axes(x, [axis]) for x in parts] if drops else parts


def _chunks(extent: Size, length: Size) -> list[Size]:
    require(less(0, length), f"the length of a part must be positive, not {length}")
    count = specialize(ceil_div(extent, length), "it is the length of a sequence")
    if count > MAX_LENGTH:
        raise LimitError(f"the sequence would hold {count} tensors; the limit is {MAX_LENGTH}")
    last = minimum(length, extent - (count - 1) * length)
    return [*[length] * (count - 1), last] if count else []


@op()
def SequenceMap(first: Value, *others: Value, body: Graph, captures: dict[str, Value]) -> Outcome:
    values = [first, *others]
    for i, value in enumerate(values):
        if _is_held(value):

            def again(listed: Value, i: int = i) -> Outcome:
                known = [*values[:i], listed, *values[i + 1 :]]
                return SequenceMap(*known, body=body, captures=captures)

            return Act("list", [value], again)
    if not isinstance(items := first, list):
        raise ModelError("its first input must be a sequence")
    for other in others:
        matches = not isinstance(other, list) or len(other) == len(items)
        require(matches, "the sequences differ in length")

    def go_on(done: tuple[tuple[Tensor, ...], ...]) -> Outcome:
        if len(done) == len(items):
            return tuple([results[k] for results in done] for k in range(len(body.outputs)))
        inputs = [x[len(done)] if isinstance(x, list) else x for x in (items, *others)]
        return Inline(body, inputs, captures, lambda *results: go_on((*done, results)))

    return go_on(())


@op()
def Optional(value: Value, *, type: Any = None) -> Outcome:
    return value


@op()
def OptionalHasElement(value: Value) -> Tensor:
    return literal(value is not None, dtypes.BOOL)


@op()
def OptionalGetElement(value: Value) -> Outcome:
    if value is None:
        raise ModelError("the optional holds nothing")
    return value
