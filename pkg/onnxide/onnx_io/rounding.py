"""Finds the nodes whose float64 results are only ever used once rounded to a narrower float."""

from __future__ import annotations

from collections.abc import Sequence

from onnxide import dtypes
from onnxide.onnx_io import ir, order

_NARROW = {dtype.code for dtype in dtypes.BY_NAME.values() if dtype.kind == "f32"}
_STEPS = {"ArgMax", "ArgMin", "BitCast", "Cast", "CastLike", "Ceil", "Equal", "Floor", "Greater"}
_STEPS |= {"GreaterOrEqual", "Hardmax", "Less", "LessOrEqual", "Mod", "NonZero", "OneHot", "Range"}
_STEPS |= {"Round", "Sign", "TopK", "Unique"}
"""Their results can jump when an operand changes in its last place."""


def mark(graph: ir.Graph, nodes: Sequence[ir.Node]) -> None:
    """Set `Node.rounded`. `nodes` are those of the graph and its subgraphs."""
    types = {x.dtype for x in graph.inputs} | {x.dtype for x in graph.constants.values()}
    casts = [node.attributes.get("to") for node in nodes if node.op == "Cast"]
    widens = any(isinstance(to, int) and to == dtypes.FLOAT64.code for to in casts)
    if widens or dtypes.FLOAT64 in types or dtypes.FLOAT64.numpy in types:
        _mark(graph, set(), leaves_rounded=False)


def _mark(graph: ir.Graph, outer: set[str], *, leaves_rounded: bool) -> set[str]:
    """From the outputs backwards. Gives the names whose last places matter."""
    edges = (*graph.inputs, *graph.outputs)
    narrow = outer | {x.name for x in edges if x.dtype and x.dtype.kind == "f32"}
    exact = set() if leaves_rounded else {info.name for info in graph.outputs} - narrow
    for node in reversed(graph.nodes):
        node.rounded = exact.isdisjoint(node.outputs)
        for inner in order.subgraphs(node):
            # What a loop's body gives comes back to it, to any of its nodes.
            needed = _mark(inner, narrow, leaves_rounded=node.rounded and node.op == "If")
            exact.update(node.inputs, needed.intersection(node.captures))
        if node.op in ("Shape", "Size") or _narrows(node, narrow):
            continue
        if not node.rounded or node.op in _STEPS:
            exact.update(node.inputs[: 1 if node.op == "CastLike" else None])
    return exact


def _narrows(node: ir.Node, narrow: set[str]) -> bool:
    if node.op == "CastLike":
        return not narrow.isdisjoint((*node.inputs[1:], *node.outputs))
    to = node.attributes.get("to")
    return node.op == "Cast" and isinstance(to, int) and to in _NARROW
