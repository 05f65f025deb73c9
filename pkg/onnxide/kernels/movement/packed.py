"""Stores a broadcast of packed bytes a word at a time, where its shape allows."""

from __future__ import annotations

from collections.abc import Callable

from onnxide import dtypes
from onnxide.codegen.dispatch import Pass, each, once
from onnxide.ir.guards import present
from onnxide.ir.nodes import Tensor, View, storage_root, unwrap
from onnxide.ir.symbolic import Size, all_of, ceil_div, divides, equal
from onnxide.ir.views import reinterpret, reshape, view


def store_variants(x: Tensor, by_byte: Pass, buffer_of: Callable[[Tensor], object]) -> list[Pass]:
    """`by_byte`, which assembles each word of `x`, and the quicker passes that may replace it.

    Broadcasts stay lazy, so these run only for one that does need a buffer.
    """
    x = unwrap(x)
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
    if buffer_of(storage_root(x.base)) is not None:
        copy = all_of(equal(step, 1), *(divides(4, size) for size in (length, x.offset, *strides)))
    if copy != 0:
        words = reinterpret(x.base, dtypes.UINT32, (ceil_div(x.base.size, 4),))
        rows = view(words, shape, [*(stride // 4 for stride in strides), 1], x.offset // 4)
        passes.append(variant("movement/expand_words.wgsl", copy, "words", rows))
    rest = 1 - splat - copy
    return passes if rest == 0 else [*passes, by_byte._replace(when=rest)]
