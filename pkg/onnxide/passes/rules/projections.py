"""Products that project one input several ways, such as queries, keys and values."""

from __future__ import annotations

from collections.abc import Hashable

from onnxide.dtypes import DType
from onnxide.ir.elementwise import apply, full
from onnxide.ir.nodes import Elementwise, Literal, Tensor, View, Weight, unwrap
from onnxide.ir.primitives import BlockMatMul, BlockWeights, Computed, MatMul, compute
from onnxide.ir.views import narrow
from onnxide.kernels.matmul.weights import join
from onnxide.passes.rewrite import Declined, Graph, Verdict, rule

_LEAST = 3
"""Two products usually form a gate, whose arithmetic fuses into the second if they stay apart."""


@rule(MatMul, "add_f32")
def merge_projections(root: MatMul | Elementwise, graph: Graph) -> Verdict:
    """One product with their weights side by side, and their biases too. No sum changes.

    The root is a product, or the addition of its bias.
    """
    for own in root.operands if isinstance(root, Elementwise) else (compute(root),):
        if not isinstance(own, Computed) or not isinstance(product := own.op, MatMul):
            continue
        if len(graph.readers(product.a)) < _LEAST:
            continue
        weights, biases = graph.once(_siblings, product.a, product.dtype)
        if len(weights) < _LEAST or own not in weights:
            continue
        if isinstance(root, MatMul) != (biases[own] is None):
            continue
        y = graph.once(_merged, product.a, product.dtype)
        if y is None:
            return Declined("one of the products is a transposed output, which it writes in place")
        start = sum(w.shape[1] for w in [*weights.values()][: [*weights].index(own)])
        return narrow(y, -1, start, own.shape[-1])
    return None


def _siblings(
    graph: Graph, rows: Tensor, dtype: DType
) -> tuple[dict[Computed, Tensor], dict[Computed, Tensor | None]]:
    """The matrix and the bias of each product of `rows`."""
    products = [x for x in graph.readers(rows) if isinstance(x, Computed)]
    weights = {x: w for x in products if (w := _weights(graph, x, rows, dtype))}
    return weights, {x: _bias(graph, x) for x in weights}


def _merged(graph: Graph, rows: Tensor, dtype: DType) -> Tensor | None:
    weights, biases = graph.once(_siblings, rows, dtype)
    if any(_leaves(graph, x, biased=bool(bias)) for x, bias in biases.items()):
        return None
    product = next(iter(weights)).op
    assert isinstance(product, MatMul)
    y = compute(product._replace(b=join([*weights.values()], 1)))
    if not any(biases.values()):
        return y
    parts = [biases[x] or full(w.shape[1:], -0.0, w.dtype) for x, w in weights.items()]
    return apply("add", y, join(parts, 0))


@rule(BlockMatMul)
def merge_block_projections(product: BlockMatMul, graph: Graph) -> Verdict:
    """The same for block-quantised weights of one form, which stay packed. No sum changes."""
    if len(graph.readers(product.a)) < _LEAST:
        return None
    own, form = compute(product), _form(product)
    siblings = {
        x: x.op.b
        for x in graph.readers(product.a)
        if isinstance(x, Computed) and isinstance(x.op, BlockMatMul) and _form(x.op) == form
    }
    if len(siblings) < _LEAST or own not in siblings:
        return None
    weights = [*siblings.values()]
    if not all(w.n % 4 == 0 and w.blocks_of_k is None and _is_private(graph, w) for w in weights):
        return Declined("its siblings' weights cannot be put side by side")
    if any(_leaves(graph, x) for x in siblings):
        return Declined("one of the products is a transposed output, which it writes in place")
    zeros = [w.zeros for w in weights if w.zeros is not None]
    joined = product.b._replace(
        packed=join([w.packed for w in weights], 0),
        n=sum(w.n for w in weights),
        scales=join([w.scales for w in weights], 0),
        zeros=join(zeros, 0) if zeros else None,
    )
    start = sum(w.n for w in weights[: [*siblings].index(own)])
    return narrow(compute(product._replace(b=joined)), -1, start, product.b.n)


def _form(product: BlockMatMul) -> Hashable:
    """What siblings must have in common."""
    w = product.b
    types = product.dtype, w.scales.dtype, w.zeros and w.zeros.dtype
    return product.a, product.coarse, product.prologue, w.k, w.bits, w.block_size, types


def _is_private(graph: Graph, w: BlockWeights) -> bool:
    """Whether they are constants that nothing else reads, so that the originals can be freed."""
    constant = all(x is None or x.constant for x in (w.packed, w.scales, w.zeros))
    return constant and len(graph.readers(w.packed)) == len(graph.readers(unwrap(w.packed))) == 1


def _weights(graph: Graph, x: Computed, rows: Tensor, dtype: DType) -> Tensor | None:
    """The matrix of `x`, if it is a product of `rows` with weights of its own."""
    if not isinstance(x.op, MatMul) or x.op.a is not rows:
        return None
    w = x.op.b
    plain = isinstance(w, (Weight, Literal)) and w.rank == 2 and len(graph.readers(w)) == 1
    return (
        w if plain and w.dtype is dtype and w.dtype.kind == "f32" and w.shape[1] % 4 == 0 else None
    )


def _bias(graph: Graph, product: Tensor) -> Tensor | None:
    """The constant row that is added to `product`, if nothing else reads that."""
    match graph.readers(product):
        case [Elementwise(function="add_f32") as total] if total.dtype is product.dtype:
            other = total.operands[total.operands[0] is product]
            row = other.base if isinstance(other, View) and other.offset == 0 else None
            by_column = isinstance(other, View) and other.strides == (0,) * (other.rank - 1) + (1,)
            if by_column and isinstance(row, (Weight, Literal)) and row.dtype is product.dtype:
                return row if row.shape == product.shape[-1:] else None
    return None


def _leaves(graph: Graph, x: Tensor, *, biased: bool = False) -> bool:
    """Whether `x`, with its bias if it has one, leaves the segment transposed, as a cache does."""
    moved = isinstance(x, View) and not x.flat
    return any(
        moved
        if reader is None
        else isinstance(reader, Elementwise if biased else View) and _leaves(graph, reader)
        for reader in graph.readers(x)
    )
