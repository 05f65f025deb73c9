"""The functions of templates/lib, which element-wise tensors call by name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from onnxide.dtypes import DType
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.context import current, options

PACKAGE = Path(__file__).resolve().parents[1]
TEMPLATES = next(
    (path for path in (PACKAGE / "templates", PACKAGE.parents[1] / "templates") if path.is_dir()),
    PACKAGE / "templates",
)
"""Inside the wheel, or at the top of a checkout."""

_FUNCTION = re.compile(r"^(?://.*\n)*fn (\w+)", re.MULTILINE)
_PARAMETER = re.compile(r": *([\w<>]+)")
_EXACT = {f"{x}_f64" for x in ("add", "sub", "mul", "div", "reciprocal", "sqrt", "half_power")}
_EXACT |= {"hard_sigmoid_f64", "hard_swish_f64", "softsign_f64"}
"""Arithmetic on doubles, which takes hundreds of integer operations."""
_INEXACT = {f"{x}_f64" for x in ("cos", "exp", "expm1", "log", "log1p", "pow", "sigmoid", "sin")}
_INEXACT |= {"softplus_f64", "tanh_f64"}


@cache
def functions() -> dict[str, str]:
    found: dict[str, str] = {}
    for path in sorted((TEMPLATES / "lib").glob("*.wgsl")):
        text = path.read_text(encoding="utf-8")
        matches = list(_FUNCTION.finditer(text))
        ends = [match.start() for match in matches[1:]] + [len(text)]
        for match, end in zip(matches, ends, strict=False):
            body = text[match.start() : end]
            found[match[1]] = body[: body.rindex("}") + 1]
    return found


@cache
def _parameters(function: str) -> list[str]:
    text = functions()[function]
    start = text.index(f"fn {function}")
    return _PARAMETER.findall(text[start : text.index(")", start)].replace("vec2u", "vec2<u32>"))


def check_call(function: str, types: Sequence[DType]) -> None:
    """Raise unless the library has `function` for operands of these types."""
    _check_call(function, *types)
    if function in _INEXACT and not current().rounded:
        raise UnsupportedError(f"the GPU's {function[:-4]} of float64 is not exact")
    if (function in _EXACT or function in _INEXACT) and options().precision == "float32":
        raise UnsupportedError("the session computes in float32")  # Placement narrows the node.


@cache
def _check_call(function: str, *types: DType) -> None:
    if function not in functions():
        raise UnsupportedError(f"the GPU has no {function.rpartition('_')[0]} for {types[0]}")
    if _parameters(function) != [dtype.wgsl for dtype in types]:
        raise ModelError(f"the operands' types do not go together: {', '.join(map(str, types))}")
