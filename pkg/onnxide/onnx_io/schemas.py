"""What ONNX says about an operator. Asking imports `onnx`, so ask only about the unusual ones."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from onnxide.onnx_io import ir, limits


def is_known(node: ir.Node) -> bool:
    """Whether ONNX defines the operator at the node's opset, or at the newest if that is 0."""
    return find(node) is not None


def has_fallback(node: ir.Node) -> bool:
    """Whether the CPU can run it: scikit-learn's text pipelines need two that ONNX lacks."""
    on_text = node.domain == "com.microsoft" and node.op in ("Tokenizer", "MurmurHash3")
    return on_text or is_known(node)


def find(node: ir.Node) -> Any:
    """The node's `onnx.defs.OpSchema`, or `None`."""
    newest = limits.NEWEST_OPSETS.get(node.domain)
    if newest is None or node.domain == "com.microsoft":
        return None
    return _schema(node.op, min(node.opset or newest, newest), node.domain)


@lru_cache(maxsize=1024)
def _schema(op: str, opset: int, domain: str) -> Any:
    import onnx.defs

    try:
        return onnx.defs.get_schema(op, opset, domain)
    except onnx.defs.SchemaError:
        return None
