"""Norms that a model spells out in small nodes."""

from __future__ import annotations

from onnxide.ir.elementwise import scalar_value
from onnxide.ir.nodes import Elementwise, Tensor, View
from onnxide.ir.primitives import Norm, Reduce
from onnxide.ir.views import reshape
from onnxide.passes.rewrite import Declined, Graph, Verdict, rule


@rule("div_f32", "mul_f32")
def recognise_norm(result: Elementwise, graph: Graph) -> Verdict:
    """`x / sqrt(mean(x * x) + epsilon)` along rows, where `x` may be a row less its mean.

    It passes over no cast that rounds, and differs from the nodes only by the order of its sums.
    """
    a, b = result.operands
    divides = result.function == "div_f32"
    for x, factor in ((a, b),) if divides else ((a, b), (b, a)):
        spread = _per_row(graph, factor)
        deviation = spread and (spread.base if divides else _inverted(graph, spread.base))
        if spread and deviation and (verdict := _norm(graph, x, deviation, spread)):
            return verdict
    return None


def _per_row(graph: Graph, x: Tensor) -> View | None:
    """`x`, if it repeats one value along each row."""
    x = graph.bare(x)
    if isinstance(x, View) and x.offset == 0 and [step for _, step in x.runs] in ([1, 0], [0]):
        return x
    return None


def _inverted(graph: Graph, x: Tensor) -> Tensor | None:
    """`y`, if `x` is `1 / y`."""
    fraction = graph.operands(x, "div")
    if fraction and scalar_value(fraction[0]) == 1:
        return fraction[1]
    return next(iter(graph.operands(x, "reciprocal")), None)


def _mean(graph: Graph, statistic: Tensor, spread: View | None) -> Reduce | None:
    """What gives `statistic`, if that is a mean which `spread` repeats over the same rows."""
    mean = graph.primitive(statistic)
    if spread is None or not isinstance(mean, Reduce) or mean.function != "mean":
        return None
    rows, length = mean.x.shape
    return mean if spread.runs == ((rows, 1), (length, 0))[rows == 1 :] else None


def _norm(graph: Graph, x: Tensor, deviation: Tensor, spread: View) -> Norm | Declined | None:
    root = graph.operands(deviation, "sqrt") or graph.operands(deviation, "half_power")
    terms = graph.operands(root[0], "add") if root else ()
    for variance, constant in (terms, terms[::-1]) if terms else ():
        squares, epsilon = _mean(graph, variance, spread), scalar_value(constant)
        if squares is None:
            continue
        if epsilon is None:
            return Declined("its epsilon is not one constant")
        if [*map(graph.bare, graph.operands(squares.x, "mul"))] != [graph.bare(x)] * 2:
            return Declined("the mean is not that of the squares of what it divides")
        source, shape = _uncentred(graph, x), squares.x.shape
        if source is not None and source.shape == shape:
            return Norm(source, epsilon, centred=True, strided=False)
        return Norm(reshape(x, shape), epsilon, centred=False, strided=False)
    return None


def _uncentred(graph: Graph, x: Tensor) -> Tensor | None:
    """The matrix of which `x` is each row less its mean."""
    difference = graph.operands(x, "sub")
    spread = _per_row(graph, difference[1]) if difference else None
    mean = spread and _mean(graph, spread.base, spread)
    return mean.x if mean and graph.bare(mean.x) is graph.bare(difference[0]) else None
