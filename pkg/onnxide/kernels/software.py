"""Products and attention for adapters that run on the CPU.

Workgroup memory is ordinary memory there, so staging gains nothing. It costs much: SwiftShader
compiles a store for each of its words, to clear it, and switches between threads at each barrier.
These kernels use neither. Every load is dear, both to compile and to run, so each thread keeps a
block of results and loops are not unrolled beyond that block.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from onnxide.compiler.context import options
from onnxide.compiler.kernel import Pass, u32, worth_baking
from onnxide.compiler.sizes import Size, ceil_div, less, less_equal
from onnxide.kernels.tiles import Problem, Variant, slices_of_k

THREADS = 16
"""A few SIMD vectors. Cores take whole workgroups, so small ones spread best."""
_SMALL_PRODUCT = 1 << 21
"""Up to this many multiplications, a larger block takes longer to compile than it saves."""
_QUERIES = 4


def products(template: str, problem: Problem) -> Iterator[Variant]:
    """The kernels for a template that extends matmul.wgsl. The last takes any size."""
    batch, m, n, k = problem
    threads = min(THREADS, options().threads)

    def blocks(rows: int, quads: int, when: Size) -> Variant:
        groups = ceil_div(batch * ceil_div(m, rows) * ceil_div(n, 4 * quads), threads)
        params = {"operands": template, "block": (rows, quads), "batches": u32(batch)}
        slices = slices_of_k(groups, k)
        return Variant("product_software.wgsl", threads, groups, 4, params, when, slices)

    if less_equal(batch * m * n * k, _SMALL_PRODUCT) == 1:
        yield blocks(2, 1, 1)
        return
    yield blocks(1, 2, less_equal(m, 2))
    yield blocks(8, 1 if less_equal(n, 4) == 1 else 2, 1)


def attention(params: dict[str, Any], heads: Size, queries: Size, work: Size) -> list[Pass]:
    """`heads` counts those of the whole batch, and `params` are for attention_parts.wgsl."""
    threads = min(THREADS, options().threads)

    def blocks(size: int, when: Size) -> Pass:
        count = heads * ceil_div(queries, size)
        own = params | {"block": size, "count": u32(count)}
        groups = ceil_div(count, threads)
        return Pass("attention_software.wgsl", groups, threads, own, when, worth_baking(work), work)

    many = less(16 * _QUERIES, queries)
    return [blocks(_QUERIES, many), blocks(1, 1 - many)]
