"""Whether a decoder hides later tokens from earlier ones once it has a past.

An exporter that traced a step of one token may have left the mask out. Given several tokens, such a
graph runs, and is wrong.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from enum import Flag, auto

from onnxide.compiler.generation.wiring import Wiring, number
from onnxide.onnx_io.ir import Node

_ORDERINGS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_SHIFTING = ("Identity", "Cast", "Reshape", "Unsqueeze", "Add")


class _Holds(Flag):
    """What has gone into a value since the last product."""

    NOTHING = 0
    PAST = auto()
    POSITIONS = auto()
    TRIANGLE = auto()
    KEYS = auto()
    """The past and the new ones together, unlike an encoder's."""
    SCORES = auto()


def masked_attentions(
    wiring: Wiring, states: Collection[str], positions: Collection[str]
) -> list[bool]:
    """For each attention over a growing past, whether it is seen to be causal."""
    holds = defaultdict[str, _Holds](lambda: _Holds.NOTHING)
    holds |= dict.fromkeys(states, _Holds.PAST) | dict.fromkeys(positions, _Holds.POSITIONS)
    masked = []
    for node in wiring.nodes:
        operands = [holds[name] for name in node.inputs]
        held = _Holds.NOTHING
        for operand in operands:
            held |= operand
        is_fused = node.op.endswith("Attention") and _Holds.PAST in held and any(node.outputs[1:])
        if is_fused or (node.op == "Softmax" and _Holds.SCORES in held):
            masked.append(_Holds.TRIANGLE in held or _says_causal(node))
        if node.op in ("Shape", "Size", "Softmax", "If") or node.op.endswith("Attention"):
            continue
        if "MatMul" in node.op or node.op in ("Gemm", "Einsum"):
            held = _Holds.SCORES if _Holds.KEYS in held else _Holds.NOTHING
        elif node.op == "Concat" and _Holds.PAST in held:
            held = _Holds.KEYS
        elif node.op in ("Range", "CumSum"):
            held |= _Holds.POSITIONS
        elif _makes_triangle(node, operands, wiring):
            held |= _Holds.TRIANGLE
        holds |= dict.fromkeys(filter(None, node.outputs), held)
    return masked


def has_square_mask(wiring: Wiring) -> bool:
    """Whether an attention's triangle is made of one range alone, and so leaves out the past."""
    squares: set[str] = set()
    for node in wiring.nodes:
        if node.op in _ORDERINGS:
            sides = {x for name in node.inputs for x in wiring.origins(name, _SHIFTING)}
            makers = [maker.op for name in sides for maker, _ in wiring.makers(name)]
            if len(sides) == 1 and makers == ["Range"]:
                squares.update(node.outputs)
        elif not squares.isdisjoint(node.inputs):
            if node.op == "Softmax" or node.op.endswith("Attention"):
                return True
            if node.op not in ("Concat", "Pad", "Slice", "Gather", "Shape", "Size"):
                squares.update(filter(None, node.outputs))
    return False


def _says_causal(node: Node) -> bool:
    asked = number(node, "unidirectional") or number(node, "is_causal")
    return node.op == "GroupQueryAttention" or bool(asked)


def _makes_triangle(node: Node, operands: list[_Holds], wiring: Wiring) -> bool:
    if node.op == "Slice":  # GPT-2 stores its triangle.
        table = wiring.constant(node, 0)
        sizes = [size for size in table.shape if size > 1] if table is not None else []
        return len(sizes) == 2 and sizes[0] == sizes[1]
    compares = node.op in _ORDERINGS and all(_Holds.POSITIONS in each for each in operands)
    return compares or node.op == "Trilu"
