"""Folds a root-mean-square norm into the product that follows it, when that has few rows.

Every workgroup of such a product reads a whole row, so it can sum the squares on the way and scale
its results. A decoder saves two dispatches a layer.
"""

from __future__ import annotations

from typing import Any

from onnxide.codegen.dispatch import f32, vector
from onnxide.ir.context import options, target
from onnxide.ir.elementwise import RETYPE, call, retype
from onnxide.ir.nodes import Elementwise, Tensor, intern, unwrap
from onnxide.ir.symbolic import Size
from onnxide.ir.views import layout, reshape
from onnxide.kernels.reduce.rows import RootMeanSquare, normalize


def _bare(x: Tensor) -> Tensor:
    """`x` without reshapes and retypings. Unlike in patterns.py, a cast stays: it may round."""
    x = unwrap(x)
    while isinstance(x, Elementwise) and x.function == RETYPE:
        x = unwrap(x.operands[0])
    return x


def fold_norm(a: Tensor, few: Size) -> tuple[Tensor, dict[str, Any]]:
    """Gives `a` for the other kernels, and the parameters for the row kernel that `few` chooses.

    `a` is [1, rows, K]. If it is a scaled norm, that norm no longer runs when `few` holds.
    """
    scaled, (_, rows, k) = _bare(a), a.shape
    is_product = isinstance(scaled, Elementwise) and scaled.function == "mul_f32"
    if few == 0 or not is_product or not options().fuse or not isinstance(k, int) or k % 4:
        return a, {}
    if target().shared_bytes < 20 * target().threads:  # Four sums a thread, and its squares.
        return a, {}
    assert isinstance(scaled, Elementwise)
    for normed, gain in (scaled.operands, scaled.operands[::-1]):
        result = _bare(normed)
        norm = result.tag
        if isinstance(norm, RootMeanSquare) and norm.matrix.shape == (rows, k):
            if a.constant or not layout(gain)[0].constant:
                break
            gain = reshape(gain, a.shape)
            # This does nothing, but names the norm among the nodes of the product's dispatch.
            named = call(RETYPE, gain.dtype, [gain], cost=0)
            unwrap(named).origin = result.origin
            raw = reshape(norm.matrix, a.shape)
            params = {"a": vector(raw), "gain": vector(named), "epsilon": f32(norm.epsilon)}
            unless = intern((scaled, few), _unless, norm, gain, few, result.origin, scaled)
            return retype(unless, a.dtype), params | {"a_flipped": False}
    return a, {}


def _unless(
    norm: RootMeanSquare, gain: Tensor, few: Size, origin: str, scaled: Elementwise
) -> Tensor:
    normed = normalize(norm.matrix, [1], norm.epsilon, centre=False, when=1 - few)
    result = call("mul_f32", scaled.dtype, [reshape(normed, gain.shape), gain])
    for vertex in (unwrap(normed), *unwrap(normed).operands):
        vertex.origin = origin
    unwrap(result).origin = scaled.origin
    return result
