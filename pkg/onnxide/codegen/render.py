"""From a shader's structure to its text."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, NamedTuple

from onnxide.codegen.variables import Binding, Function, Snippet, Variable
from onnxide.codegen.wgsl_library import environment, link

_BLANK_LINES = re.compile(r"\n\n\n+")
_COMMENT = re.compile(r"//.*")
# A pattern that starts with fixed text is many times quicker to search for.
_FEATURES = {
    "f16": re.compile(r"f16\b(?<!\wf16)"),
    "subgroups": re.compile(r"subgroup(?<!\wsubgroup)[A-Z]\w*\("),
}


class Structure(NamedTuple):
    """All that a shader's text depends on."""

    template: str
    threads: int
    params: tuple[tuple[str, Any], ...]
    functions: tuple[Function | Snippet, ...]
    bindings: tuple[Binding, ...]
    uniforms: tuple[tuple[str, str], ...]


@lru_cache(maxsize=1024)
def render(structure: Structure) -> str:
    jinja = environment()
    code = jinja.get_template(structure.template).render(
        dict(structure.params),
        threads=structure.threads,
        uniforms=structure.uniforms,
        bindings=structure.bindings,
        bundled=any(binding.bundle_offset for binding in structure.bindings),
        accessors=[_accessors(binding) for binding in structure.bindings],
        functions=[
            _function(x) if isinstance(x, Function) else _snippet(x) for x in structure.functions
        ],
    )
    code = link(_BLANK_LINES.sub("\n\n", code).strip())
    enabled = [
        f"enable {name};\n"
        for name, use in _FEATURES.items()
        if use.search(code) and use.search(_COMMENT.sub("", code))
    ]
    return "".join(enabled) + code


@lru_cache(maxsize=512)
def _accessors(binding: Binding) -> str:
    return environment().get_template("base/storage.wgsl").render(b=binding)


def _function(function: Function) -> str:
    returns = f" -> {function.returns}" if function.returns else ""
    lines = "\n  ".join(function.lines)
    return f"fn {function.name}({', '.join(function.parameters)}){returns} {{\n  {lines}\n}}"


@lru_cache(maxsize=1024)
def _snippet(function: Snippet) -> str:
    out = Variable(function.name, function.dtype, function.lanes, function.extents, readable=False)
    return environment().get_template(function.template).render(dict(function.params), out=out)
