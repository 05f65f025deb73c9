"""Finds the nodes whose float64 results are only ever used once rounded to a narrower float."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.onnx_io import ir, order

_NARROW = {dtype.code for dtype in dtypes.BY_NAME.values() if dtype.kind == "f32"}
_STEPS = {"ArgMax", "ArgMin", "BitCast", "Cast", "CastLike", "Ceil", "Equal", "Floor", "Greater"}
_STEPS |= {"GreaterOrEqual", "Hardmax", "Less", "LessOrEqual", "Mod", "NonZero", "OneHot", "Range"}
_STEPS |= {"Round", "Sign", "TopK", "Unique"}
"""Their results can jump when an operand changes in its last place."""


def mark(graph: ir.Graph) -> None:
    """Set `Node.rounded`, from the outputs backwards."""
    if not _may_have_doubles(graph):
        return
    narrow = {x.name for x in (*graph.inputs, *graph.outputs) if x.dtype and x.dtype.kind == "f32"}
    exact = {info.name for info in graph.outputs} - narrow
    for node in reversed(graph.nodes):
        node.rounded = exact.isdisjoint(node.outputs)
        if node.op in ("Shape", "Size") or _narrows(node, narrow):
            continue
        if not node.rounded or node.op in _STEPS or any(order.subgraphs(node)):
            exact.update(node.inputs[: 1 if node.op == "CastLike" else None], node.captures.values())


def _may_have_doubles(graph: ir.Graph) -> bool:
    types = {x.dtype for x in graph.inputs} | {x.dtype for x in graph.constants.values()}
    casts = (node.attributes.get("to") for node in graph.nodes if node.op == "Cast")
    is_held = dtypes.FLOAT64 in types or dtypes.FLOAT64.numpy in types
    return is_held or any(isinstance(to, int) and to == dtypes.FLOAT64.code for to in casts)


def _narrows(node: ir.Node, narrow: set[str]) -> bool:
    if node.op == "CastLike":
        return not narrow.isdisjoint((*node.inputs[1:], *node.outputs))
    to = node.attributes.get("to")
    return node.op == "Cast" and isinstance(to, int) and to in _NARROW
