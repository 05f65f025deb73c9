"""onnxruntime's general operators, many of them older spellings of what ONNX has since gained."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, f32, per_element
from onnxide.errors import UnsupportedError
from onnxide.ir.elementwise import apply, cast, full, where
from onnxide.ir.guards import decide, require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.outcomes import Outcome, followed_by
from onnxide.ir.symbolic import all_of, equal, less, less_equal
from onnxide.ir.views import (
    axis_index,
    layout,
    memory_order,
    move_axis,
    narrow,
    permute,
    reinterpret,
    reshape,
    unsqueeze,
    view,
)
from onnxide.kernels.checks import require_choice, require_float32, shaped
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.movement.rearrange import checked_shape, concat, gather, iota
from onnxide.kernels.reduce.rows import reduce
from onnxide.ops import convolution_like, generators, indexing, movement, pooling, selection, shape
from onnxide.ops.activation import MICROSOFT
from onnxide.ops.convolution import Conv
from onnxide.ops.elementwise import require_one_type
from onnxide.ops.fused import channels_first
from onnxide.ops.registry import HostInt, HostInts, HostSizes, op

op(domain=MICROSOFT)(indexing.GatherND)
op(domain=MICROSOFT)(movement.Pad)
op(domain=MICROSOFT)(movement.Trilu)
op(domain=MICROSOFT, name="SampleOp")(shape.Identity)


@op(domain=MICROSOFT)
def ExpandDims(x: Tensor, axis: HostInt) -> Tensor:
    return unsqueeze(x, axis)


@op(domain=MICROSOFT)
def Range(start: Tensor, limit: Tensor, delta: Tensor | None = None) -> Outcome:
    return generators.Range(start, limit, delta or literal(1, start.dtype))


@op(domain=MICROSOFT)
def Unique(x: Tensor) -> Outcome:
    require(x.rank == 1, "the input must be a vector")
    return followed_by(selection.Unique(x, sorted=0), lambda y, _, at, counts: (y, at, counts))


@op(domain=MICROSOFT)
def TorchEmbedding(
    weight: Tensor, indices: Tensor, padding: Tensor | None = None, scale: Tensor | None = None
) -> Tensor:
    """Its last two inputs only bear on gradients."""
    return gather(weight, indices, 0)


@op(domain=MICROSOFT)
def UnfoldTensor(x: Tensor, *, size: int, dim: int = -1, step: int = 1) -> Tensor:
    axis = axis_index(dim, x.rank)
    fits = size > 0 and step > 0 and less_equal(size, x.shape[axis])
    require(fits, f"axis {axis} has no windows of size {size} and step {step}")
    base, strides, offset = layout(x)
    extents, steps = [*x.shape, size], [*strides, strides[axis]]
    extents[axis], steps[axis] = (x.shape[axis] - size) // step + 1, strides[axis] * step
    return view(base, checked_shape(extents, x.dtype), steps, offset)


@op(domain=MICROSOFT)
def CDist(a: Tensor, b: Tensor, *, metric: str = "sqeuclidean") -> Tensor:
    require_choice("metric", metric, ("sqeuclidean", "euclidean"))
    require_one_type(a, b)
    require(a.rank == b.rank == 2, "A and B must be matrices")
    rows, columns = (reduce(apply("mul", x, x), [1], "add") for x in (a, b))
    products = apply("mul", matmul(a, permute(b, (1, 0))), -2.0)
    squares = apply("relu", apply("add", apply("add", products, rows), permute(columns, (1, 0))))
    return apply("sqrt", squares) if metric == "euclidean" else squares


def _complex_product(a: Tensor, b: Tensor, sign: float) -> Tensor:
    require_one_type(a, b)
    for x in (a, b):
        require(x.rank > 0 and equal(x.shape[-1], 2), f"the last axis of {x} must be 2")
    (p, q), (r, s) = ([narrow(x, -1, i, 1) for i in range(2)] for x in (a, b))
    s = apply("mul", s, sign)
    real = apply("sub", apply("mul", p, r), apply("mul", q, s))
    return concat([real, apply("add", apply("mul", p, s), apply("mul", q, r))], -1)


@op(domain=MICROSOFT)
def ComplexMul(a: Tensor, b: Tensor) -> Tensor:
    return _complex_product(a, b, 1.0)


@op(domain=MICROSOFT)
def ComplexMulConj(a: Tensor, b: Tensor) -> Tensor:
    return _complex_product(a, b, -1.0)


@op(domain=MICROSOFT)
def ConvTransposeWithDynamicPads(
    x: Tensor, w: Tensor, pads: HostInts | None = None, bias: Tensor | None = None, **rest: Any
) -> Tensor:
    return convolution_like.ConvTranspose(x, w, bias, pads=pads, **rest)


@op(domain=MICROSOFT)
def NhwcMaxPool(x: Tensor, **geometry: Any) -> Tensor:
    return move_axis(pooling.MaxPool(channels_first(x), **geometry)[0], 1, -1)


@op(domain=MICROSOFT)
def CropAndResize(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    crop_size: HostSizes,
    *,
    extrapolation_value: float = 0.0,
    mode: str = "bilinear",
) -> Tensor:
    require_float32(x, rois)
    require_choice("mode", mode.lower(), ("bilinear", "nearest"))
    require(x.rank == 4, "the input must have shape [batch, channels, height, width]")
    positive = all_of(*(less(0, extent) for extent in crop_size))
    require(len(crop_size) == 2 and positive, "crop_size must be a positive height and width")
    rois = shaped("rois", rois, (*rois.shape[:1], 4))
    return per_element(
        "sampling/crop_and_resize.wgsl",
        checked_shape((rois.shape[0], x.shape[1], *crop_size), x.dtype),
        x.dtype,
        cost=64,
        order=memory_order(x),
        x=x,
        rois=rois,
        images=cast(shaped("batch_indices", batch_indices, rois.shape[:1]), dtypes.INT32),
        outside=f32(extrapolation_value),
        nearest=mode.lower() == "nearest",
        no_such_image=Fault("a batch index is out of range"),
    )


@op(domain=MICROSOFT)
def NGramRepeatBlock(ids: Tensor, scores: Tensor, *, ngram_size: int) -> Tensor:
    require(ids.rank == scores.rank == 2, "input_ids and scores must be matrices")
    require(ngram_size > 0, "ngram_size must be positive")
    (batch, length), vocabulary = ids.shape, scores.shape[1]
    scores = shaped("scores", scores, (batch, vocabulary))
    if decide(less(length, ngram_size)):
        return scores
    grams = UnfoldTensor(ids, size=ngram_size)
    start = ngram_size - 1
    ending = unsqueeze(narrow(ids, 1, length - start, start), 1)
    differences = apply("not", apply("equal", narrow(grams, 2, 0, start), ending))
    repeats = apply("equal", reduce(cast(differences, dtypes.INT32), [2], "add", keepdims=False), 0)
    bans = where(repeats, full(repeats.shape, -np.inf, scores.dtype), np.inf)
    return indexing.ScatterElements(
        scores, narrow(ids, 1, start, length - start), bans, axis=1, reduction="min"
    )


@op(domain=MICROSOFT)
def MurmurHash3(x: Tensor, *, positive: int = 1, seed: int = 0) -> Tensor:
    if not x.dtype.kind or x.dtype.bits < 32:
        raise UnsupportedError(f"the GPU hashes numbers of 32 or 64 bits, not {x.dtype}")

    def turned(word: Tensor, bits: int) -> Tensor:
        return apply("or", apply("shift_left", word, bits), apply("shift_right", word, 32 - bits))

    count = x.dtype.bits // 32
    words = reinterpret(x, dtypes.UINT32, (*x.shape, count))
    state = literal(seed % 2**32, dtypes.UINT32)
    for i in range(count):
        word = apply("mul", reshape(narrow(words, -1, i, 1), x.shape), 0xCC9E2D51)
        state = apply("xor", state, apply("mul", turned(word, 15), 0x1B873593))
        state = apply("add", apply("mul", turned(state, 13), 5), 0xE6546B64)
    state = apply("xor", state, 4 * count)
    for bits, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = apply("mul", apply("xor", state, apply("shift_right", state, bits)), factor)
    return state if positive else cast(state, dtypes.INT32)


@op(domain=MICROSOFT)
def WordConvEmbedding(
    letters: Tensor,
    w: Tensor,
    bias: Tensor,
    table: Tensor,
    *,
    char_embedding_size: int = 0,
    conv_window_size: int = 0,
    embedding_size: int = 0,
) -> Tensor:
    """The largest response of each filter along each word. A word is padded with zeros."""
    require(letters.rank == table.rank == 2 and w.rank == 4, "expected ranks of 2, 4, 1 and 2")
    responses = Conv(unsqueeze(gather(table, letters, 0), 1), w, bias)
    responses = apply("tanh", reshape(responses, responses.shape[:3]))
    lengths = reduce(cast(apply("greater", letters, 0), dtypes.INT32), [1], "add")
    last = unsqueeze(apply("max", apply("sub", lengths, w.shape[2]), 0), 2)
    within = apply("less_equal", iota(responses.shape[2], dtypes.INT32), last)
    peaks = reduce(where(within, responses, -1.0), [2], "max", keepdims=False)
    return where(apply("greater", narrow(letters, 1, 0, 1), 0), peaks, 0.0)
