"""The passes that evaluate an expression into a buffer."""

from __future__ import annotations

from collections.abc import Callable

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, each, once
from onnxide.dtypes import DType
from onnxide.ir.guards import present
from onnxide.ir.nodes import Append, Tensor, View, expression, storage_root, unwrap
from onnxide.ir.symbolic import Size, all_of, ceil_div, divides, equal
from onnxide.ir.views import reinterpret, reshape, row_major, view


def store_pass(x: Tensor, dtype: DType) -> Pass:
    """Evaluates `x` into the output `y`, whose elements are `dtype`. A thread makes one word."""
    source = expression(x)
    count, per_word = source.size, max(32 // dtype.bits, 1)
    threads = ceil_div(count, per_word)
    y = Output((count,), dtype).target((threads,), words=per_word > 1)
    flat = once(view(source, (count,), row_major((count,))))
    step = each("base/store.wgsl", threads, x=flat, y=y, twin=(), stored=dtype)
    # A cache's values can be appended beside its keys.
    own = ("x",) if isinstance(x, Append) else ()
    return step._replace(work=count * x.cost if x.cost > 64 else 0, own=own)


def store_passes(x: Tensor, dtype: DType, has_buffer: Callable[[Tensor], bool]) -> list[Pass]:
    """`store_pass`, and for a broadcast of bytes, the quicker passes that its shape may allow."""
    by_byte = store_pass(x, dtype)
    x = unwrap(expression(x))
    if x.dtype.bits != 8 or not isinstance(x, View) or not x.runs:
        return [by_byte]
    if present(x.size) <= present(x.base.size) and all(step != 0 for _, step in x.runs):
        return [by_byte]
    *outer, (length, step) = x.runs
    strides = [stride for _, stride in outer]
    shape = [*(extent for extent, _ in outer), length // 4]
    target = by_byte.params["y"]

    def variant(template: str, when: Size, name: str, source: Tensor) -> Pass:
        flat = once(reshape(source, (source.size,)))
        return each(template, source.size, when, y=target, **{name: flat})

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
