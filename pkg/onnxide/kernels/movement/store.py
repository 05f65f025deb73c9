"""The passes that evaluate an expression into a buffer."""

from __future__ import annotations

from collections.abc import Callable

from onnxide import dtypes
from onnxide.codegen.dispatch import Element, Output, Pass, each, launch, once, vector
from onnxide.dtypes import DType
from onnxide.ir.context import target
from onnxide.ir.guards import present
from onnxide.ir.nodes import (
    Alias,
    Append,
    Elementwise,
    Lazy,
    Tensor,
    Uniform,
    View,
    expression,
    reachable,
    storage_root,
    unwrap,
)
from onnxide.ir.symbolic import Size, all_of, ceil_div, divides, equal, less, product
from onnxide.ir.views import reinterpret, reshape, row_major, view

_SIDE = 32


def store_pass(x: Tensor, dtype: DType, lanes: int = 1) -> Pass:
    """Evaluates `x` into the output `y`, whose elements are `dtype`. A thread makes one word,
    or with four `lanes`, one vector.
    """
    source = expression(x)
    count, per_word = source.size, max(32 // dtype.bits, lanes)
    threads = ceil_div(count, per_word)
    y = Output((count,), dtype).target(
        (count if lanes > 1 else threads,), lanes, words=per_word > lanes
    )
    flat = vector(view(source, (count,), row_major((count,))), lanes, reread=False)
    step = each("base/store.wgsl", threads, x=flat, y=y, twin=(), stored=dtype)
    # A cache's values can be appended beside its keys.
    own = ("x",) if isinstance(x, Append) else ()
    return step._replace(work=count * x.cost if x.cost > 64 else 0, own=own)


def paced(x: Tensor, work: Size) -> Tensor:
    """`x` from a dispatch of its own, which the executor can slice by its `work`."""
    step = store_pass(x, x.dtype)
    return reshape(launch(step.params["y"].output, step._replace(work=work)), x.shape)


def store_passes(x: Tensor, dtype: DType, has_buffer: Callable[[Tensor], bool]) -> list[Pass]:
    """`store_pass`, and for a broadcast of bytes, the quicker passes that its shape may allow."""
    large = less(x.size, target().tuning.wide_stores) != 1 and divides(4, x.size) == 1
    if dtype.bits == 32 and (turned := _transposing(x, dtype, has_buffer)):
        return [turned]
    if large and dtype.bits in (16, 32) and not x.constant and _goes_by_fours(x, has_buffer):
        return [store_pass(x, dtype, 4)]
    by_byte = store_pass(x, dtype)
    x = unwrap(expression(x))
    if x.dtype.bits != 8 or not isinstance(x, View) or not x.runs:
        return [by_byte]
    if present(x.size) <= present(x.base.size) and all(step != 0 for _, step in x.runs):
        return [by_byte]
    *outer, (length, step) = x.runs
    strides = [stride for _, stride in outer]
    shape = [*(extent for extent, _ in outer), length // 4]

    def variant(template: str, when: Size, name: str, source: Tensor) -> Pass:
        flat = once(reshape(source, (source.size,)))
        return each(template, source.size, when, y=by_byte.params["y"], **{name: flat})

    passes = []
    splat = all_of(equal(step, 0), divides(4, length))
    if splat != 0:
        repeated = view(x.base, shape, [*strides, 0], x.offset)
        passes.append(variant("movement/expand_splat.wgsl", splat, "bytes", repeated))
    copy: Size = 0
    if has_buffer(storage_root(x.base)):
        copy = all_of(equal(step, 1), *(divides(4, size) for size in (length, x.offset, *strides)))
    if copy != 0:
        words = reinterpret(x.base, dtypes.UINT32, (ceil_div(x.base.size, 4),))
        rows = view(words, shape, [*(stride // 4 for stride in strides), 1], x.offset // 4)
        passes.append(variant("movement/expand_words.wgsl", copy, "words", rows))
    rest = 1 - splat - copy
    return passes if rest == 0 else [*passes, by_byte._replace(when=rest)]


def _transposing(x: Tensor, dtype: DType, has_buffer: Callable[[Tensor], bool]) -> Pass | None:
    """A pass through square tiles, if `x` is large and lies in memory along another axis."""
    tuning, moved = target().tuning, unwrap(expression(x))
    if not isinstance(moved, View) or not tuning.row_teams or x.constant:
        return None
    extents, strides = [n for n, _ in moved.runs], [step for _, step in moved.runs]
    if (
        1 not in strides[:-1]
        or strides[-1] in (0, 1)
        or present(moved.size) < 8 * tuning.wide_stores
    ):
        return None
    axis = strides.index(1)
    shape = product(extents[:axis]), extents[axis], product(extents[axis + 1 : -1]), extents[-1]
    if min(present(shape[1]), present(shape[3])) < _SIDE // 2 or target().threads < _SIDE:
        return None
    if any(isinstance(part, Element) for part in _fused(x, has_buffer)):
        return None  # A template works out its elements in any order.
    tiles = shape[0] * ceil_div(shape[1], _SIDE) * shape[2] * ceil_div(shape[3], _SIDE)
    params = {"x": once(reshape(moved, shape)), "y": Output((moved.size,), dtype).target(shape)}
    return Pass("movement/transpose.wgsl", tiles, target().threads, params | {"side": _SIDE})


def _fused(x: Tensor, has_buffer: Callable[[Tensor], bool]) -> list[Lazy]:
    return reachable(
        [x], lambda part: part is not x and isinstance(part, Tensor) and has_buffer(part)
    )


def _goes_by_fours(x: Tensor, has_buffer: Callable[[Tensor], bool]) -> bool:
    """Whether no template in `x` would be compiled four times over."""
    return all(
        isinstance(part, (Elementwise, View, Uniform, Alias))
        or (isinstance(part, Element) and part.wide)
        for part in _fused(x, has_buffer)
    )
