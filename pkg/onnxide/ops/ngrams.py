"""TfIdfVectorizer on integers. Strings go to the CPU fallback."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, each, launch, u32
from onnxide.errors import LimitError, UnsupportedError
from onnxide.ir.elementwise import apply, cast
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import clamp, product
from onnxide.ir.views import reshape
from onnxide.ops.registry import op

MAX_COLUMNS = 1 << 26


@op()
def TfIdfVectorizer(
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    if pool_strings or not x.dtype.is_integer:
        raise UnsupportedError(f"{x.dtype} tensors cannot be held on the GPU")
    require(mode in ("TF", "IDF", "TFIDF"), f"there is no mode {mode!r}")
    require(x.rank in (1, 2), "the input must be one sequence or a batch of them")
    require(min(ngram_indexes, default=-1) >= 0, "ngram_indexes cannot be empty or negative")
    rows, length, columns = product(x.shape[:-1]), x.shape[-1], max(ngram_indexes) + 1
    if columns > MAX_COLUMNS:
        raise LimitError(f"the result would have {columns} columns; the limit is {MAX_COLUMNS}")
    tokens = reshape(cast(x, dtypes.INT64), (rows, length))
    counts = Output((rows, columns), dtypes.UINT32, zeroed=True)
    passes: list[Pass] = []
    first = 0
    bounds = itertools.pairwise([*ngram_counts, len(pool_int64s)])
    for size, (start, end) in enumerate(bounds, 1):
        items = pool_int64s[start:end]
        require(len(items) % size == 0, f"{len(items)} items of the pool make no {size}-grams")
        grams = np.array(items, np.int64).reshape(-1, size)
        targets = np.array(ngram_indexes[first : first + len(grams)])
        require(len(targets) == len(grams), "ngram_indexes has fewer entries than the pool")
        first += len(grams)
        if len(grams) and min_gram_length <= size <= max_gram_length:
            order = np.lexsort(grams.T[::-1])
            # A single token has no gaps, and must be counted only once.
            gaps = 1 if size == 1 else clamp(length, 1, max_skip_count + 1)
            pool = {
                "pool": literal(grams[order]),
                "columns": literal(targets[order], dtypes.UINT32),
            }
            params = {"x": tokens, "y": counts.target(atomic=True), "gaps": u32(gaps), **pool}
            passes.append(each("reduce/ngrams.wgsl", rows * length * gaps, 1, **params))
    result = cast(launch(counts, *passes), dtypes.FLOAT32)
    if mode != "TF":
        result = apply("min", result, 1.0) if mode == "IDF" else result
        require(len(weights) in (0, len(ngram_indexes)), "expected a weight for each n-gram")
        by_column = np.ones(columns, np.float32)
        by_column[list(ngram_indexes)] = weights or 1
        result = apply("mul", result, literal(by_column))
    return reshape(result, (*x.shape[:-1], columns))
