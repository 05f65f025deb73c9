"""Rewrites of a graph that need to see more than one node, before it is traced."""

from __future__ import annotations

from onnxide.compiler.context import Options
from onnxide.graph.ir import Graph


def rewrite(graph: Graph, options: Options) -> Graph:
    del options
    return graph
