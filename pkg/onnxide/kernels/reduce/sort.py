"""A stable sort: runs are sorted in workgroup memory, then merged a few at a time."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, each, launch, launch_many, once, per_element, u32
from onnxide.ir.context import target
from onnxide.ir.guards import decide
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import (
    Size,
    all_of,
    any_of,
    ceil_div,
    less,
    less_equal,
    maximum,
    minimum,
    select,
)
from onnxide.ir.views import reshape

_WAYS = 4
_ENTRY_BYTES = 8
_LONGEST_ROW = 1 << 19
"""Past this, one workgroup a row leaves too much of the GPU idle."""
_MOST_SHORT_ROWS = 1024
"""Past this, rows with fewer items than a workgroup has threads are better off sharing one."""


def sort_keys(x: Tensor, *, descending: bool = False) -> Tensor:
    """uint32 keys for `x`, which has rows of items, each made of values that compare in turn."""
    rows, items, values = x.shape
    shape = (rows, items, values * (2 if x.dtype.bits == 64 else 1))
    return per_element(
        "reduce/sort_key.wgsl", shape, dtypes.UINT32, x=once(x), descending=descending
    )


def argsort(keys: Tensor, count: Size | None = None) -> Tensor:
    """The places of the first `count` items of each row of `sort_keys`, in order, as uint32.

    No run keeps more than `count` items, so a small one makes the merges nearly free.
    """
    rows, items, words = keys.shape
    count = items if count is None else count
    threads = target().threads
    tile = min(4 * threads, 1 << ((target().shared_bytes // _ENTRY_BYTES).bit_length() - 1))
    span: Size = 1
    for bit in range(tile.bit_length() - 1):
        span = select(less(1 << bit, items), 2 << bit, span)
    shared = {"keys": keys, "several_words": words != 1}

    def runs_of(covered: int) -> Output:
        whole = not decide(less(covered, items))
        shape = (1, count) if whole else (ceil_div(items, covered), minimum(count, covered))
        return Output((rows, *shape), dtypes.UINT32, fuse=False)

    covered, y = tile, runs_of(tile)
    _, runs, kept = y.shape
    params = {"span": u32(span), "runs": u32(runs), "y": y.target((rows * runs, kept))}
    groups = ceil_div(rows * runs * minimum(kept, 1), maximum(tile // span, 1))
    passes = [Pass("reduce/sort_runs.wgsl", groups, threads, shared | params | {"tile": tile})]
    while decide(less(covered, items)):
        x, y = y, runs_of(covered * _WAYS)
        places = rows * x.shape[1] * x.shape[2]
        merge = {"x": x, "y": y, "span": u32(covered), "ways": _WAYS}
        passes.append(each("reduce/merge_runs.wgsl", places, 1, **shared, **merge))
        covered *= _WAYS
    return reshape(launch(y, *passes), (rows, count))


def top_few(x: Tensor, count: Size, *, descending: bool) -> list[Tensor] | None:
    """The first `count` values of each sorted row, and their int64 places, in one dispatch.

    `None` for sizes that need `argsort`.
    """
    rows, items = x.shape
    threads = target().threads
    room = min(2 * threads, target().shared_bytes // (2 * _ENTRY_BYTES))
    suits = all_of(
        less_equal(count, room // 4),
        less_equal(items, _LONGEST_ROW),
        any_of(less(threads, items), less_equal(rows, _MOST_SHORT_ROWS)),
    )
    if x.dtype.bits == 64 or not decide(suits):
        return None
    values, places = Output((rows, count), x.dtype), Output((rows, count), dtypes.INT64)
    keys = sort_keys(reshape(x, (rows, items, 1)), descending=descending)
    params = {"x": once(x), "keys": once(keys), "several_words": False, "room": room}
    params |= {"values": values, "places": places}
    step = Pass("reduce/top_few.wgsl", rows * minimum(count, 1), threads, params)
    return launch_many([values, places], step)


def sorting_order(positions: Tensor) -> Tensor:
    """The stable order of a uint32 vector."""
    return reshape(argsort(reshape(positions, (1, positions.size, 1))), positions.shape)
