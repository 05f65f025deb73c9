"""A norm that a product has taken over: its row kernel applies it, and others wait for it."""

from __future__ import annotations

from onnxide.codegen.dispatch import f32, vector
from onnxide.ir.context import current, target
from onnxide.ir.elementwise import apply
from onnxide.ir.nodes import Tensor, intern
from onnxide.ir.primitives import Norm, RmsNorm
from onnxide.ir.symbolic import Size
from onnxide.ir.views import reshape
from onnxide.kernels.matmul.tiles import Variant
from onnxide.kernels.reduce.rows import norm_kernel


def can_fold(k: Size) -> bool:
    """A row is read in vectors, and a thread shares four sums and its squares."""
    return isinstance(k, int) and k % 4 == 0 and 20 * target().threads <= target().shared_bytes


def with_prologue(a: Tensor, row: Variant, norm: RmsNorm | None) -> tuple[Tensor, Variant]:
    """`a`, which is [1, rows, K], as other kernels than `row` read it; and `row` with the norm."""
    if norm is None:
        return a, row
    gain = reshape(norm.gain, a.shape)
    params = {
        "a": vector(a),
        "a_flipped": False,
        "gain": vector(gain),
        "epsilon": f32(norm.epsilon),
    }
    normed = intern((a, norm, row.when), _normed, a, norm._replace(gain=gain), 1 - row.when)
    return normed, row._replace(params=row.params | params, nodes=(norm.origin,))


def _normed(a: Tensor, norm: RmsNorm, when: Size) -> Tensor:
    context, product = current(), current().origin
    context.act_for(norm.origin)
    rows = Norm(reshape(a, a.shape[1:]), norm.epsilon, centred=False, strided=False)
    result = apply("mul", reshape(norm_kernel(rows, when), a.shape), norm.gain)
    context.act_for(product)
    return result
