"""Check that each value of a graph is defined once, and put the nodes in an order that can run."""

from __future__ import annotations

from collections.abc import Iterator

from onnxide.errors import ModelError
from onnxide.onnx_io import ir


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for value in node.attributes.values():
        if isinstance(value, ir.Graph):
            yield value
        elif isinstance(value, list) and value and isinstance(value[0], ir.Graph):
            yield from value


def all_nodes(graph: ir.Graph) -> Iterator[ir.Node]:
    """The nodes of `graph` and of its subgraphs."""
    for node in graph.nodes:
        yield node
        for subgraph in subgraphs(node):
            yield from all_nodes(subgraph)


def arrange(graph: ir.Graph) -> dict[str, str]:
    """Sort `graph.nodes`. Return the values that it uses but does not define, each with a user."""
    given: set[str] = set()
    for info in graph.inputs:
        if info.name in given:
            raise ModelError(f"the graph has two inputs called {info.name!r}")
        given.add(info.name)
    given.update(graph.constants)

    producers: dict[str, ir.Node] = {}
    early: dict[str, ir.Node] = {}
    for node in graph.nodes:
        for name in (*node.inputs, *node.captures) if node.captures else node.inputs:
            if name not in producers and name not in given and name:
                early.setdefault(name, node)
        for name in node.outputs:
            if name in producers or name in given:
                if name:
                    raise ModelError(
                        f"the value {name!r} is defined twice, once by {_describe(node)}"
                    )
            elif name:
                producers[name] = node

    free = {name: _describe(node) for name, node in early.items() if name not in producers}
    if len(free) < len(early):
        graph.nodes = _sorted(graph.nodes, producers)
    for info in graph.outputs:
        if info.name not in producers and info.name not in given:
            free.setdefault(info.name, "the graph's outputs")
    return free


def _describe(node: ir.Node) -> str:
    return f"node {node.name!r} ({node.op})"


def _sorted(nodes: list[ir.Node], producers: dict[str, ir.Node]) -> list[ir.Node]:
    """Depth first, which keeps the file's order where it can, and without recursion."""

    def needs(node: ir.Node) -> Iterator[ir.Node]:
        return (producers[name] for name in (*node.inputs, *node.captures) if name in producers)

    done: dict[ir.Node, None] = {}
    for root in nodes:
        path = {} if root in done else {root: needs(root)}
        while path:
            node = next(reversed(path))
            needed = next(path[node], None)
            if needed is None:
                path.popitem()
                done[node] = None
            elif needed in path:
                raise ModelError(
                    f"the graph has a cycle: {_describe(needed)} depends on its own output"
                )
            elif needed not in done:
                path[needed] = needs(needed)
    return list(done)
