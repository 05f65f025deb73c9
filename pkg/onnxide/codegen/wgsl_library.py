"""The Jinja environment, and the WGSL functions of templates/lib, linked into shaders by name."""

from __future__ import annotations

import re
from collections.abc import MutableMapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxide.dtypes import DType
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.context import current, options

if TYPE_CHECKING:
    import jinja2

_PACKAGE = Path(__file__).resolve().parents[1]
TEMPLATES = next(
    (path for path in (_PACKAGE / "templates", _PACKAGE.parents[1] / "templates") if path.is_dir()),
    _PACKAGE / "templates",
)
"""Inside the wheel, or at the top of a checkout."""
COMPILED = _PACKAGE / "compiled_templates"
"""Where a bundle keeps what `environment().compile_templates` makes, to start sooner."""

_EXACT = {f"{x}_f64" for x in ("add", "sub", "mul", "div", "reciprocal", "sqrt", "half_power")}
"""Arithmetic on doubles, which takes hundreds of integer operations."""
_INEXACT = {f"{x}_f64" for x in ("cos", "exp", "expm1", "log", "log1p", "pow", "sigmoid", "sin")}
_INEXACT |= {"softplus_f64", "tanh_f64"}

_FUNCTION = re.compile(r"^(?://.*\n)*fn (\w+)", re.MULTILINE)
_DEFINITION = re.compile(r"\nfn (\w+)")
_CALL_BACKWARDS = re.compile(r"\((\w+)")
_PARAMETER = re.compile(r": *([\w<>]+)")


@cache
def environment() -> jinja2.Environment:
    import jinja2

    loader: jinja2.BaseLoader = jinja2.FileSystemLoader(TEMPLATES)
    if COMPILED.is_dir():
        loader = jinja2.ModuleLoader(COMPILED)

    class Context(jinja2.runtime.Context):
        def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            """Jinja's own asks each function whether it wants the context. Ours never do."""
            kwargs.pop("_block_vars", None)
            kwargs.pop("_loop_vars", None)
            return function(*args, **kwargs)

    class Environment(jinja2.Environment):
        context_class = Context

        def make_globals(self, _: Any) -> MutableMapping[str, Any]:
            return self.globals  # Jinja's own is a ChainMap, which every render copies slowly.

    jinja = Environment(
        loader=loader,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        cache_size=-1,
    )
    jinja.globals.update(zip=zip, min=min, max=max, enumerate=enumerate, rendered=_rendered)
    return jinja


@lru_cache(maxsize=256)
def _rendered(template: str, **params: Any) -> str:
    """A part that many shaders have in common, rendered once."""
    return environment().get_template(template).render(params)


def warm_up() -> None:
    """Load what every trace needs. The time to call it is while a model downloads."""
    functions()
    for name in ("kernel", "per_thread", "store", "storage", "function"):
        environment().get_template(f"base/{name}.wgsl")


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


def _calls(code: str) -> list[str]:
    """The names that `code` calls, in order."""
    # Backwards, a call starts with a fixed character, which is many times quicker to search for.
    found = _CALL_BACKWARDS.findall(code[::-1])
    return [name[::-1] for name in dict.fromkeys(reversed(found))]


_library_calls = cache(_calls)


def link(code: str) -> str:
    """`code`, followed by every library function that it reaches."""
    known = functions()
    seen = set(_DEFINITION.findall(code))
    parts = [code]
    for part in parts:
        for name in _calls(part) if part is code else _library_calls(part):
            if name in known and name not in seen:
                seen.add(name)
                parts.append(known[name])
    return "\n\n".join(parts) + "\n"
