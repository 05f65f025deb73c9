"""Holds a node's attribute values to the annotations of its operator's parameters."""

from __future__ import annotations

import re
from functools import cache
from itertools import repeat
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from onnxide.errors import ModelError
from onnxide.onnx_io.ir import Graph, ValueInfo, WeightInfo


class _Kind(NamedTuple):
    types: tuple[type, ...]
    """A plain type goes first, as an abstract one is slow to test for."""
    one: str
    many: str


_KINDS = {
    "int": _Kind((int, Integral), "an integer", "integers"),
    "Size": _Kind((int, Integral), "an integer", "integers"),
    "float": _Kind((float, Real), "a number", "numbers"),
    "str": _Kind((str,), "a string", "strings"),
    "Graph": _Kind((Graph,), "a graph", "graphs"),
    "Array": _Kind((np.ndarray,), "a small tensor", "small tensors"),
    "Constant": _Kind((np.ndarray, WeightInfo), "a tensor", "tensors"),
    "ValueInfo": _Kind((ValueInfo,), "a type", "types"),
}

FORWARDED = {
    **dict.fromkeys(("dilations", "kernel_shape", "pads", "strides"), "list[int]"),
    **dict.fromkeys(("axes", "output_padding", "output_shape"), "list[int]"),
    **dict.fromkeys(("activation_alpha", "activation_beta"), "list[float]"),
    **dict.fromkeys(("axis", "ceil_mode", "count_include_pad", "group", "keepdims"), "int"),
    **dict.fromkeys(("hidden_size", "input_forget", "opset"), "int"),
    **dict.fromkeys(("transA", "transB", "transBatchA", "transBatchB"), "int"),
    **dict.fromkeys(("alpha", "beta", "clip", "high", "low", "mean", "scale", "seed"), "float"),
    **dict.fromkeys(("compress_ratio", "index_topk", "token_budget"), "int"),
    **dict.fromkeys(("epsilon", "head_weight_scale"), "float"),
    **dict.fromkeys(("auto_pad", "direction", "policy_mode"), "str"),
    "activations": "list[str]",
}
"""Annotations for the attributes that families of operators pass on as `**keywords`."""


@cache
def _parse(annotation: str) -> tuple[_Kind | None, bool]:
    listed = re.fullmatch(r"(?:list|Sequence)\[(\w+)\]", annotation)
    return _KINDS.get(listed[1] if listed else annotation), bool(listed)


def check(name: str, value: Any, annotation: str) -> None:
    """Raise unless `value` is what `annotation` says. One that is not known allows anything."""
    kind, listed = _parse(annotation)
    if kind is None:
        return
    if not listed:
        matches = isinstance(value, kind.types)
    else:
        is_list = isinstance(value, (list, tuple))
        matches = is_list and all(map(isinstance, value, repeat(kind.types)))
    if not matches:
        expected = f"a list of {kind.many}" if listed else kind.one
        raise ModelError(f"the attribute {name} must be {expected}, not {_describe(value)}")


def _describe(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"a list that starts with {_describe(value[0])}" if value else "an empty list"
    if isinstance(value, (Real, str)):
        return f"{value!r:.40}"
    kinds = (kind.one for kind in reversed(_KINDS.values()) if isinstance(value, kind.types))
    return next(kinds, type(value).__name__)
