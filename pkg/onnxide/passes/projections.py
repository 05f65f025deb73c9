"""Merges the products that project one input several ways, such as queries, keys and values."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from onnxide.onnx_io.ir import Graph, Node

DOMAIN = "onnxide"
_LEAST = 3
"""Two products usually form a gate, whose arithmetic fuses into the second if they stay apart."""


def merge_projections(graph: Graph) -> Graph:
    """`graph` with such products, and the biases added to them, as one `Projections` node."""
    siblings: dict[tuple[str, int, str], list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.op == "MatMul" and not node.domain and len(node.inputs) == 2 and node.outputs:
            weight = graph.constants.get(node.inputs[1])
            if weight is None or str(weight.dtype) not in ("float32", "float16"):
                continue
            if len(weight.shape) == 2 and weight.shape[1] % 4 == 0:
                siblings[node.inputs[0], weight.shape[0], str(weight.dtype)].append(node)
    groups = [group for group in siblings.values() if len(group) >= _LEAST]
    if not groups:
        return graph
    readers: dict[str, list[Node | None]] = defaultdict(list)
    for info in graph.outputs:
        readers[info.name].append(None)
    for node in graph.nodes:
        for name in (*node.inputs, *node.captures.values()):
            readers[name].append(node)

    def bias_of(node: Node) -> tuple[Node, str] | None:
        (result,), weight = node.outputs[:1], graph.constants[node.inputs[1]]
        reader = readers[result][0] if len(readers[result]) == 1 else None
        if reader is None or reader.op != "Add" or reader.domain or len(reader.inputs) != 2:
            return None
        name = reader.inputs[reader.inputs[0] == result]
        bias = graph.constants.get(name)
        return (reader, name) if bias is not None and bias.shape == weight.shape[1:] else None

    replaced: dict[Node, Node | None] = {}
    for group in groups:
        if any(len(readers[node.inputs[1]]) > 1 for node in group):
            continue
        inputs, outputs, merged = [group[0].inputs[0]], [], []
        for node in group:
            adding, bias = bias_of(node) or (None, "")
            inputs += [node.inputs[1], bias]
            outputs.append((adding or node).outputs[0])
            merged += [node, adding] if adding else [node]
        replaced.update(dict.fromkeys(merged))
        replaced[group[0]] = Node(
            "Projections",
            tuple(inputs),
            tuple(outputs),
            {},
            group[0].name,
            DOMAIN,
            1,
            merged=tuple(merged),
        )
    nodes = [kept for node in graph.nodes if (kept := replaced.get(node, node)) is not None]
    return replace(graph, nodes=nodes)
