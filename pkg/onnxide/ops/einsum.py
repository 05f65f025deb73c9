"""Einsum, as views, sums and matrix products."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from onnxide import dtypes
from onnxide.ir.elementwise import apply, cast, retype
from onnxide.ir.guards import present, require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, equal, product
from onnxide.ir.views import broadcast_extent, broadcast_to, layout, permute, reshape, view
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.reduce.rows import reduce
from onnxide.ops.registry import op

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Term(NamedTuple):
    """A tensor, and a label for each axis: a letter, or a number for one under the ellipsis."""

    x: Tensor
    labels: list[str]

    def arranged(self, labels: Sequence[str]) -> Tensor:
        return permute(self.x, [self.labels.index(label) for label in labels])


@op()
def Einsum(*operands: Tensor, equation: str) -> Tensor:
    dtype = operands[0].dtype
    require(all(x.dtype is dtype for x in operands), "the operands differ in type")
    inputs, output = _parse(equation, [x.rank for x in operands])
    if dtype.is_integer and dtype.bits < 32:
        operands = tuple(cast(x, dtypes.INT32) for x in operands)
    terms = [_diagonal(x, labels) for x, labels in zip(operands, inputs)]
    extents: dict[str, Size] = {}
    for term in terms:
        for label, extent in zip(term.labels, term.x.shape):
            extents[label] = broadcast_extent(extents.get(label, 1), extent)
    terms = [
        _Term(broadcast_to(x, [extents[label] for label in labels]), labels) for x, labels in terms
    ]

    def needed(*besides: int) -> set[str]:
        others = (term.labels for i, term in enumerate(terms) if i not in besides)
        return set(output).union(*others)

    def result_size(pair: tuple[int, int]) -> int:
        labels = {label for i in pair for label in terms[i].labels} & needed(*pair)
        return present(product(extents[label] for label in labels))

    for i, term in enumerate(terms):
        terms[i] = _summed(term, needed(i))
    while len(terms) > 1:
        # The smallest intermediate first. Any order is right, so present sizes may choose.
        i, j = min(itertools.combinations(range(len(terms)), 2), key=result_size)
        terms[i] = _contract(terms[i], terms[j], needed(i, j), extents)
        del terms[j]
    return retype(terms[0].arranged(output), dtype)


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[list[str]], list[str]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    require(len(texts) == len(ranks), f"{equation!r} is not for {len(ranks)} operands")
    for text in (*texts, right):
        require(bool(_TERM.fullmatch(text)), f"{text!r} is not a term of an equation")
    hidden = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks)]
    for text, rank, count in zip(texts, ranks, hidden):
        require(count >= 0 if "..." in text else count == 0, f"{text!r} is not for rank {rank}")

    def labels(text: str, count: int) -> list[str]:
        before, dots, after = text.partition("...")
        return [*before, *(str(-n) for n in range(-count, 0) if dots), *after]

    inputs = list(map(labels, texts, hidden))
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = labels(right, max(hidden))
    known = {label for each in inputs for label in each}
    require(len(set(output) & known) == len(output), f"{right!r} has a new or repeated label")
    return inputs, output


def _diagonal(x: Tensor, labels: list[str]) -> _Term:
    """Axes with the same label step together."""
    distinct = list(dict.fromkeys(labels))
    if len(distinct) == len(labels):
        return _Term(x, labels)
    base, strides, offset = layout(x)
    shape = [x.shape[labels.index(label)] for label in distinct]
    steps: list[Size] = [0] * len(distinct)
    for label, extent, stride in zip(labels, x.shape, strides):
        axis = distinct.index(label)
        require(equal(extent, shape[axis]), f"the axes labelled {label} differ in size")
        steps[axis] += stride
    return _Term(view(base, shape, steps, offset), distinct)


def _summed(term: _Term, needed: Collection[str]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    if not axes:
        return term
    total = retype(reduce(term.x, axes, "add", keepdims=False), term.x.dtype)
    return _Term(total, [label for label in term.labels if label in needed])


def _contract(a: _Term, b: _Term, needed: Collection[str], extents: dict[str, Size]) -> _Term:
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in needed]
    depth = [label for label in shared if label not in needed]
    rows = [label for label in a.labels if label not in shared]
    columns = [label for label in b.labels if label not in shared]

    def matrices(term: _Term, first: list[str], second: list[str]) -> Tensor:
        groups = [*([label] for label in batch), first, second]
        shape = [product(extents[label] for label in group) for group in groups]
        return reshape(term.arranged(batch + first + second), shape)

    left, right = matrices(a, rows, depth), matrices(b, depth, columns)
    result = matmul(left, right) if depth else apply("mul", left, right)
    labels = batch + rows + columns
    return _Term(reshape(result, [extents[label] for label in labels]), labels)
