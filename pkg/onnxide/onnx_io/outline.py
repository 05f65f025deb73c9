"""Find what a model needs and onnxide lacks, from its nodes alone, before its weights arrive."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from onnxide.errors import UnsupportedError
from onnxide.onnx_io import ir, messages, read

Check = Callable[[list[ir.Node]], object]
"""Raises one `UnsupportedError` for all the unknown operators among some nodes."""

# The tags and lengths in a function that has a name, a domain, an output and one node.
_LEAST_FUNCTION_BYTES = 18


def refuse_unsupported(nodes: list[ir.Node], check: Check) -> None:
    """Raise one error for all newer opsets and unknown operators."""
    problems = read.newer_opsets(nodes)
    try:
        check(nodes)
    except UnsupportedError as error:
        problems.append(str(error))
    if problems:
        raise UnsupportedError("\n".join(problems))


def check_outline(
    nodes: Sequence[messages.Node], model: messages.Model, unread: int | None, check: Check
) -> None:
    """Check `nodes` as far as is safe while `unread` bytes of `model` (`None`: any) are unseen.

    Opsets and local functions follow the graph in a file, and an operator that looks unknown may
    yet turn out to be such a function.
    """
    found = operators(nodes, model)
    doubtful = [
        node
        for node in found
        if unread is None or unread >= _LEAST_FUNCTION_BYTES + len(node.op) + 2 * len(node.domain)
    ]
    try:
        check(doubtful)
    except UnsupportedError:
        return  # The whole list has to wait for the end of the file.
    refuse_unsupported(found, check)


def operators(nodes: Sequence[messages.Node], model: messages.Model) -> list[ir.Node]:
    """Bare nodes for all that `nodes` lead to, in subgraphs and in the functions that they call."""
    functions = read.read_functions(model.functions)
    called: set[read.FunctionKey] = set()
    found = []
    opsets = read.read_opsets(model.opset_import)
    waiting: list[tuple[Iterable[messages.Node], dict[str, int]]] = [(nodes, opsets)]
    while waiting:
        protos, opsets = waiting.pop()
        for position, proto in enumerate(protos):
            waiting.extend((graph.node, opsets) for graph in read.attribute_graphs(proto.attribute))
            key = domain, op, _ = read.callee(proto)
            if key not in functions:
                if key != ("", "Constant", ""):
                    name = proto.name or f"{op}_{position}"
                    opset = opsets.get(domain, 0)
                    found.append(ir.Node(op, (), (), name=name, domain=domain, opset=opset))
            elif key not in called:
                called.add(key)
                own = read.read_opsets(functions[key].opset_import)
                waiting.append((functions[key].node, {**opsets, **own}))
    return found
