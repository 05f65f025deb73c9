"""Winograd's F(4×4, 3×3): a tile of 16 pixels from 36 products a channel pair, in place of 144."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, each, i32, launch, once, u32
from onnxide.ir.nodes import Tensor
from onnxide.ir.primitives import Conv, WinogradConv
from onnxide.ir.symbolic import Shape, ceil_div, clamp, product
from onnxide.ir.views import reshape
from onnxide.kernels.matmul.product import product_passes
from onnxide.kernels.matmul.weights import repack

_POINTS = (0.0, 1.0, -1.0, 2.0, -0.5)
"""Where the polynomials are evaluated, besides infinity. These round less than ±1 and ±2."""


@dataclass(frozen=True, eq=False)
class Matrix:
    """Not a tuple, so that the walks over a pass's parameters take it as one value."""

    rows: tuple[tuple[float, ...], ...]


@cache
def _matrices() -> tuple[Matrix, Matrix, Matrix]:
    """Toom and Cook's transforms of the input, of the weights, and of their products."""
    points = np.array(_POINTS)
    others = [np.delete(points, i) for i in range(5)]
    inputs = [[*np.poly(rest)[::-1], 0] for rest in others] + [[*np.poly(points)[::-1]]]
    weights = [[*(x ** np.arange(3) / np.prod(x - rest))] for x, rest in zip(points, others)]
    outputs = [[*points**power, power == 3] for power in range(4)]

    def plain(rows: list[list[float]]) -> Matrix:
        return Matrix(tuple(tuple(map(float, row)) for row in rows))

    return plain(inputs), plain([*weights, [0, 0, 1]]), plain(outputs)


def tiles_of(conv: Conv) -> Shape:
    return (conv.shape[0], *(ceil_div(extent, 4) for extent in conv.outputs))


def winograd_kernel(op: WinogradConv) -> Tensor:
    """The result of a plain 3×3 convolution, from 36 matrix products for each band of its tiles."""
    conv, bands = op
    (maps, depth, _, _), tiles = conv.w.shape, tiles_of(conv)
    of_inputs, of_weights, of_outputs = _matrices()
    weights = reshape(repack(conv.w, (2, 3, 1, 0)), (9, depth, maps))
    # Keeping these would take four times the weights' memory, and making them takes little time.
    turned = Output((36, depth * maps), dtypes.FLOAT32)
    params = {"w": once(reshape(weights, (9, depth * maps))), "y": turned, "matrix": of_weights}
    again = each("conv/winograd_weights.wgsl", depth * maps, 1, **params)._replace(each_run=True)
    right = reshape(launch(turned, again), (36, depth, maps))

    band, y = ceil_div(product(tiles), bands), Output(conv.shape, conv.dtype)
    left, products = (Output((36, band, n), dtypes.FLOAT32, fuse=False) for n in (depth, maps))
    multiplying = product_passes(left, right, products)
    common = {"x": conv.x, "tiles": u32(tiles[1:]), "before": i32(conv.before)}
    spreading = common | {"y": left, "matrix": of_inputs}
    gathering = common | {"products": products.source(), "w": weights, "y": y, "matrix": of_outputs}
    passes = []
    bake = bands == 1  # So that bands share their pipelines.
    for first in (band * i for i in range(bands)):
        # The last band may be short. Its products then take in rows of the one before, unused.
        count, place = clamp(product(tiles) - first, 0, band), {"first": u32(first)}
        spread = each("conv/winograd_input.wgsl", count * depth, 1, **spreading, **place)
        gather = each("conv/winograd_output.wgsl", count * maps, 1, **gathering, **place)
        passes += [spread._replace(bake=bake), *multiplying, gather._replace(bake=bake)]
    return launch(y, *passes)
