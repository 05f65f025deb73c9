"""What can be told about a model's nodes at load, before any size is known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from onnxide import dtypes
from onnxide.compiler.placement import NO_F16, Placement
from onnxide.errors import UnsupportedError
from onnxide.ir.context import Options
from onnxide.onnx_io.ir import Model, Node
from onnxide.onnx_io.order import all_nodes
from onnxide.ops import registry

_SHAPE_ONLY = ("Shape", "Size")


def check_operators(nodes: Sequence[Node]) -> None:
    """Raise once for all the operators that neither the GPU nor the fallback knows."""
    strangers = [node for node in nodes if registry.find(node) is None]
    if not strangers:
        return
    from onnxide.onnx_io.schemas import has_fallback

    unknown = Counter(
        f"{node.domain}.{node.op}" if node.domain else node.op
        for node in strangers
        if not has_fallback(node)
    )
    if any(node.domain == "com.microsoft.nchwc" for node in strangers):
        raise UnsupportedError(
            "onnxruntime saved this model for one kind of CPU, with its weights in that CPU's "
            "layout (com.microsoft.nchwc). Use the original, or optimise that again with "
            "graph_optimization_level = ORT_ENABLE_EXTENDED or lower"
        )
    if unknown:
        listed = ", ".join(f"{name} ({n} node{'s' * (n > 1)})" for name, n in unknown.items())
        raise UnsupportedError(f"the model uses unknown operators: {listed}")


def foresee_fallback(model: Model, options: Options) -> list[Placement]:
    """The nodes that are known to need the CPU. With the fallback off, an error lists them."""
    from onnxide.onnx_io import functions

    nodes = list(all_nodes(model.graph))
    reasons: dict[Node, str] = {}
    if not options.emulate_f16 and "shader-f16" not in options.target.features:
        from onnxide.onnx_io.infer import value_types

        halves = {name for name, dtype in value_types(model).items() if dtype is dtypes.FLOAT16}
        for node in nodes:
            if node.op not in _SHAPE_ONLY and not halves.isdisjoint(node.inputs + node.outputs):
                reasons[node] = NO_F16
    fixed = set(model.graph.constants) - {info.name for info in model.graph.inputs}
    for node in model.graph.nodes:
        constant = node.inputs and fixed.issuperset(filter(None, node.inputs))
        if constant and not node.captures and (options.cpu_fallback or options.cpu_constants):
            fixed.update(node.outputs)
        elif registry.find(node) is None and not functions.has_body(node):
            reasons.setdefault(node, f"there is no GPU operator for {node.op}")
    placed = [Placement(node.name, node.op, "cpu", reason) for node, reason in reasons.items()]
    if placed and not options.cpu_fallback:
        lines = "".join(f"\n  {each.node} ({each.op}): {each.reason}" for each in placed)
        raise UnsupportedError(f"cpu_fallback is off, and these nodes need the CPU:{lines}")
    return placed
