"""Renders the macros of `widgets.html`. Jinja escapes every value, so names stay text."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np


def render(widget: str, *, styled: bool = True, **values: object) -> str:
    """The HTML of one macro. It carries its own styles, to look the same in any notebook."""
    body = getattr(_macros(), widget)(**values)
    return f'<style>{_styles()}</style><div class="onnxide">{body}</div>' if styled else str(body)


def format_shape(shape: Iterable[object] | None) -> str:
    if shape is None:
        return "any shape"
    sizes = ("?" if size in (None, "") else str(size) for size in shape)
    return " \N{MULTIPLICATION SIGN} ".join(sizes) or "scalar"


def format_bytes(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} B"


def format_value(value: object) -> str:
    """A float has all the digits that its type can vouch for."""
    if isinstance(value, float):
        return f"{value:.15g}"
    return f"{float(str(value)):.15g}" if isinstance(value, np.floating) else str(value)


def format_label(value: object) -> str:
    """Six digits of a float, or as many more as reach its hundredths."""
    if not isinstance(value, (float, np.floating)):
        return str(value)
    number = float(format_value(value))
    digits = max(6, len(f"{abs(number):.0f}") + 2) if abs(number) < 1e15 else 6
    return f"{number:.{digits}g}"


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@cache
def _macros() -> Any:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        shape=format_shape, value=format_value, label=format_label, counted=format_count
    )
    return environment.from_string(_read("widgets.html")).module


@cache
def _styles() -> str:
    return " ".join(_read("widgets.css").split())


def _read(name: str) -> str:
    return files("onnxide.display").joinpath(name).read_text(encoding="utf-8")
