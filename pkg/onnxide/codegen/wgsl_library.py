"""The Jinja environment, and the WGSL functions of templates/lib, linked into shaders by name."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from onnxide.ir.functions import PACKAGE, TEMPLATES, functions

if TYPE_CHECKING:
    import jinja2

COMPILED = PACKAGE / "compiled_templates"
"""Where a bundle keeps what `environment().compile_templates` makes, to start sooner."""


_DEFINITION = re.compile(r"\nfn (\w+)")
_CALL_BACKWARDS = re.compile(r"\((\w+)")


@cache
def environment() -> jinja2.Environment:
    import jinja2

    from onnxide.codegen.plain_jinja import Environment

    loader: jinja2.BaseLoader = jinja2.FileSystemLoader(TEMPLATES)
    if COMPILED.is_dir():
        loader = jinja2.ModuleLoader(COMPILED)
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
    for name in ("kernel", "per_thread", "store", "storage"):
        environment().get_template(f"base/{name}.wgsl")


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
