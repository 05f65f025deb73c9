"""Sequences and optionals. They are containers while tracing, and cost nothing on the GPU."""

from __future__ import annotations

from typing import Any

from onnxide import dtypes
from onnxide.errors import LimitError, ModelError
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor, Value, literal
from onnxide.ir.outcomes import Inline, Outcome
from onnxide.ir.symbolic import Size, ceil_div, equal, less, less_equal, minimum
from onnxide.ir.views import axis_index, narrow, unsqueeze
from onnxide.kernels.movement.rearrange import concat
from onnxide.kernels.reduce.rows import drop_axes
from onnxide.onnx_io.ir import Graph
from onnxide.ops.registry import HostInt, HostTensor, op

MAX_LENGTH = 100_000


def _position(position: int, items: list[Tensor], *, or_end: bool = False) -> int:
    count = len(items)
    within = -count <= position < count + or_end
    require(within, f"position {position} is out of range for a sequence of {count}")
    return position + count if position < 0 else position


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
def SequenceLength(items: list[Tensor]) -> Tensor:
    return literal(len(items), dtypes.INT64)


@op()
def SequenceAt(items: list[Tensor], position: HostInt) -> Tensor:
    return items[_position(position, items)]


@op()
def SequenceInsert(items: list[Tensor], x: Tensor, position: HostInt | None = None) -> list[Tensor]:
    at = len(items) if position is None else _position(position, items, or_end=True)
    return _of_one_type([*items[:at], x, *items[at:]])


@op()
def SequenceErase(items: list[Tensor], position: HostInt = -1) -> list[Tensor]:
    at = _position(position, items)
    return items[:at] + items[at + 1 :]


@op()
def ConcatFromSequence(items: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    require(bool(items), "the sequence is empty")
    return concat([unsqueeze(item, axis) for item in items] if new_axis else items, axis)


@op()
def SplitToSequence(
    x: Tensor, split: HostTensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    axis = axis_index(axis, x.rank)
    extent = x.shape[axis]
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
    return parts if keepdims or split is not None else [drop_axes(x, [axis]) for x in parts]


def _chunks(extent: Size, length: Size) -> list[Size]:
    require(less(0, length), f"the length of a part must be positive, not {length}")
    count = specialize(ceil_div(extent, length), "it is the length of a sequence")
    if count > MAX_LENGTH:
        raise LimitError(f"the sequence would hold {count} tensors; the limit is {MAX_LENGTH}")
    last = minimum(length, extent - (count - 1) * length)
    return [*[length] * (count - 1), last] if count else []


@op()
def SequenceMap(
    items: list[Tensor], *others: Value, body: Graph, captures: dict[str, Value]
) -> Outcome:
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
