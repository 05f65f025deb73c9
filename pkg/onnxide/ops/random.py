"""Random numbers, each a function of the run's seed, the node and its own index.

A node's `seed` attribute stands in for the first two, so that node repeats itself in every run.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import per_element, u32
from onnxide.dtypes import DType
from onnxide.ir.context import SEED
from onnxide.ir.elementwise import apply, cast, full, where
from onnxide.ir.guards import decide, require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, equal, product, whole
from onnxide.ir.views import reshape, unsqueeze
from onnxide.kernels.reduce.extremes import find_extreme
from onnxide.onnx_io.ir import Node
from onnxide.ops.registry import HostSize, op


def _draw(distribution: str, shape: Sequence[Size], node: Node, seed: float | None) -> Tensor:
    """float32 values: "uniform" between 0 and 1, "normal" or "gumbel"."""
    require(all(not isinstance(n, int) or n >= 0 for n in shape), "a size cannot be negative")
    key: list[Size] = [SEED % 2**32, zlib.crc32(node.outputs[0].encode())]
    if seed is not None:
        key = [whole("low64", float(seed)), whole("high64", float(seed))]
    params: dict[str, Any] = {
        "key": u32(key),
        "iteration": u32(SEED // 2**32),
        "distribution": distribution,
    }
    values = per_element(
        "movement/random.wgsl", [product(shape)], dtypes.FLOAT32, cost=16, **params
    )
    return reshape(values, shape)


def _float_type(code: int) -> DType:
    dtype = dtypes.from_onnx(code)
    require(dtype.is_float, f"random numbers cannot be {dtype}")
    return dtype


@op()
def RandomUniform(
    *,
    shape: Sequence[Size],
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    node: Node,
) -> Tensor:
    values = apply("add", apply("mul", _draw("uniform", shape, node, seed), high - low), low)
    return cast(values, _float_type(dtype))


@op()
def RandomNormal(
    *,
    shape: Sequence[Size],
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    node: Node,
) -> Tensor:
    values = apply("add", apply("mul", _draw("normal", shape, node, seed), scale), mean)
    return cast(values, _float_type(dtype))


@op()
def RandomUniformLike(x: Tensor, *, dtype: int | None = None, node: Node, **rest: float) -> Tensor:
    return RandomUniform(shape=x.shape, dtype=dtype or x.dtype.code, node=node, **rest)


@op()
def RandomNormalLike(x: Tensor, *, dtype: int | None = None, node: Node, **rest: float) -> Tensor:
    return RandomNormal(shape=x.shape, dtype=dtype or x.dtype.code, node=node, **rest)


@op()
def Bernoulli(
    x: Tensor, *, dtype: int | None = None, seed: float | None = None, node: Node
) -> Tensor:
    drawn = _draw("uniform", x.shape, node, seed)
    hits = apply("less", cast(drawn, x.dtype) if x.dtype is dtypes.FLOAT64 else drawn, x)
    return cast(hits, dtypes.from_onnx(dtype) if dtype else x.dtype)


@op()
def Multinomial(
    x: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None, node: Node
) -> Tensor:
    """The largest of the log-probabilities plus Gumbel noise is a fair sample."""
    require(x.rank == 2, "the input must be a matrix")
    batch, classes = x.shape
    noise = _draw("gumbel", (batch, sample_size, classes), node, seed)
    scores = apply("add", noise, unsqueeze(cast(x, dtypes.FLOAT32), 1))
    picks = reshape(find_extreme(scores, 2, "max"), (batch, sample_size))
    return cast(picks, dtypes.from_onnx(dtype))


@op()
def Dropout(
    x: Tensor,
    ratio: Tensor | None = None,
    training_mode: HostSize = 0,
    *,
    seed: int | None = None,
    is_test: int = 1,
    opset: int,
    node: Node,
) -> tuple[Tensor, Tensor]:
    if decide(equal(training_mode, 0)):
        mask = full(x.shape, opset >= 12, dtypes.BOOL)  # Before, ONNX left it open.
        return x, cast(mask, dtypes.BOOL if opset >= 10 else x.dtype)
    share = reshape(cast(ratio, dtypes.FLOAT32), ()) if ratio else full((), 0.5, dtypes.FLOAT32)
    kept = apply("greater_equal", _draw("uniform", x.shape, node, seed), share)
    rest = apply("sub", 1.0, cast(share, x.dtype) if x.dtype is dtypes.FLOAT64 else share)
    return where(kept, apply("div", x, rest), 0.0), kept
