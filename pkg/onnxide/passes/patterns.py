"""Recognises norms and attention that a model spells out in small nodes.

It looks at lazy tensors, in row-major order with reshapes ignored, so it does not matter how an
exporter arranged the shapes. What it replaces is never computed unless something else needs it.
"""

from __future__ import annotations

from collections.abc import Sequence

from onnxide import dtypes
from onnxide.ir.context import options
from onnxide.ir.elementwise import CONVERT, RECOGNISERS, RETYPE, apply, retype, scalar_value
from onnxide.ir.guards import same_shape
from onnxide.ir.nodes import Elementwise, Tensor, View, unwrap
from onnxide.ir.symbolic import Size, product
from onnxide.ir.views import broadcast_shape, broadcast_to, move_axis, reshape
from onnxide.kernels.attention.fused import Step, attend, can_fuse, scaled
from onnxide.kernels.matmul.product import Product
from onnxide.kernels.reduce.rows import Mean, Softmax, normalize


def _bare(x: Tensor) -> Tensor:
    """`x` without reshapes, and without changes among the float types that models compute in."""
    x = unwrap(x)
    floats = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.BFLOAT16)
    while isinstance(x, Elementwise) and x.function in (RETYPE, CONVERT) and x.dtype in floats:
        if (
            x.function == CONVERT
            and x.dtype is not dtypes.FLOAT32
            and unwrap(x.operands[0]).tag is None
        ):
            break
        x = unwrap(x.operands[0])
    return x


def _operands(x: Tensor, name: str) -> Sequence[Tensor]:
    """The operands of `x` if it is the function `name`, and else none."""
    x = _bare(x)
    return x.operands if isinstance(x, Elementwise) and x.function == f"{name}_f32" else ()


def _per_row(x: Tensor) -> tuple[Tensor, View] | None:
    """What `x` repeats along its rows, if that is what it does."""
    x = _bare(x)
    if isinstance(x, View) and x.offset == 0 and [stride for _, stride in x.runs] in ([1, 0], [0]):
        return x.base, x
    return None


def _mean_of(statistic: Tensor, spread: View) -> Tensor | None:
    """The matrix whose row means `statistic` holds, if `spread` repeats them over its rows."""
    tag = _bare(statistic).tag
    if not isinstance(tag, Mean):
        return None
    rows, length = tag.matrix.shape
    return tag.matrix if spread.runs == [(rows, 1), (length, 0)][rows == 1 :] else None


def _norm(x: Tensor, deviation: Tensor, spread: View) -> Tensor | None:
    """`x / deviation`, if that is `x / sqrt(mean(x * x) + epsilon)`."""
    root = _operands(deviation, "sqrt") or _operands(deviation, "half_power")
    terms = _operands(root[0], "add") if root else ()
    for variance, constant in (terms, terms[::-1]) if terms else ():
        epsilon, squares = scalar_value(constant), _mean_of(variance, spread)
        if epsilon is None or squares is None:
            continue
        if [_bare(factor) for factor in _operands(squares, "mul")] != [_bare(x)] * 2:
            continue
        difference = _operands(x, "sub")
        repeated = _per_row(difference[1]) if difference else None
        source = _mean_of(*repeated) if repeated else None
        centre = source is not None and source.shape == squares.shape
        centre = centre and source is not None and _bare(source) is _bare(difference[0])
        matrix = reshape(difference[0] if centre else x, squares.shape)
        return reshape(normalize(matrix, [1], epsilon, centre=centre), x.shape)
    return None


def _quotient(x: Tensor, divisor: Tensor) -> Tensor | None:
    repeated = _per_row(divisor)
    return _norm(x, *repeated) if repeated else None


def _product(a: Tensor, b: Tensor) -> Tensor | None:
    for x, factor in ((a, b), (b, a)):
        repeated = _per_row(factor)
        if repeated:
            inverted = _operands(repeated[0], "reciprocal")
            fraction = _operands(repeated[0], "div")
            if fraction and scalar_value(fraction[0]) == 1:
                inverted = fraction[1:]
            if inverted and (found := _norm(x, inverted[0], repeated[1])) is not None:
                return found
    return None


def _inverse_of_divisor(x: Tensor) -> float | None:
    """`1 / c` if `x` is a quotient by the constant `c`.

    Exact division takes some 25 instructions. Where a smooth function follows, a product will do.
    """
    operands = _operands(x, "div")
    divisor = scalar_value(operands[1]) if operands else None
    return 1 / divisor if divisor and 1e-30 < abs(divisor) < 1e30 else None


def _erf(x: Tensor) -> Tensor | None:
    factor = _inverse_of_divisor(x)
    if factor is None:
        return None
    return reshape(apply("erf", apply("mul", _operands(x, "div")[0], factor)), x.shape)


RECOGNISERS.update(div_f32=_quotient, mul_f32=_product, erf_f32=_erf)


def _steps_from_product(x: Tensor, depth: int = 0) -> tuple[Product, list[Elementwise]] | None:
    """The matrix product that `x` is computed from, and the element-wise steps in between."""
    x = _bare(x)
    if isinstance(x.tag, Product):
        return x.tag, []
    if isinstance(x, Elementwise) and x.dtype.kind == "f32" and x.function != CONVERT and depth < 6:
        for operand in x.operands:
            found = _steps_from_product(operand, depth + 1) if operand.dtype.kind == "f32" else None
            if found:
                return found[0], [*found[1], x]
    return None


def attention(weights: Tensor, v: Tensor) -> Tensor | None:
    """`weights @ v` as one kernel, if `weights` is a softmax of scores that come from a product."""
    if not options().fuse or weights.rank < 2 or v.rank < 2:
        return None
    source, zero_hidden = _bare(weights), False
    choice = _operands(source, "where")
    if choice and scalar_value(choice[0]) == 0:
        # PyTorch's exporter zeroes the rows that are masked whole.
        zero_hidden = [_bare(x) for x in _operands(choice[2], "is_nan")] == [_bare(choice[1])]
        source = _bare(choice[1]) if zero_hidden else source
    found = _steps_from_product(source.tag.matrix) if isinstance(source.tag, Softmax) else None
    if found is None:
        return None
    (q, keys), maps = found
    outer = broadcast_shape(q.shape[:-2], keys.shape[:-2])
    rows = (q.shape[-2], keys.shape[-1])
    if source.tag.matrix.shape[1] != rows[1] or weights.shape[-2:] != rows:
        return None
    if v.rank > weights.rank or not same_shape(v.shape[-2:-1], rows[1:]):
        return None
    if broadcast_shape(weights.shape[:-2], v.shape[:-2]) != weights.shape[:-2]:
        return None
    heads = (product(outer[:-1]), product(outer[-1:]))

    def by_head(x: Tensor, stack: Sequence[Size]) -> Tensor:
        return reshape(broadcast_to(x, (*stack, *x.shape[-2:])), (*heads, *x.shape[-2:]))

    steps, previous = [], None
    for each in maps:
        operands = [
            None
            if _bare(x) is previous or (previous is None and _bare(x).tag is found[0])
            else reshape(x, (*heads, *rows))
            for x in each.operands
        ]
        factor = _inverse_of_divisor(each)
        steps.append(scaled(factor) if factor else Step(each.function, tuple(operands)))
        previous = each
    if not can_fuse(q.shape[-1], v.shape[-1], steps):
        return None
    k = move_axis(by_head(keys, outer), -1, -2)
    y = attend(by_head(q, outer), k, by_head(v, weights.shape[:-2]), steps, zero_hidden=zero_hidden)
    return retype(reshape(y, (*weights.shape[:-1], v.shape[-1])), v.dtype)
