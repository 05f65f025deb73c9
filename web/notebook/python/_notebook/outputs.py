"""Values and printed text as nbformat outputs."""

from __future__ import annotations

import base64
import io
import pprint
import sys
import uuid
from typing import Any

import _notebook_host as host
import numpy as np

from _notebook import runs
from onnxide.display import Preview

_REPRESENTATIONS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
}
_MOST_CHARACTERS = 20_000


class DisplayHandle:
    """An output that can be replaced, like IPython's class of the same name."""

    def __init__(self, display_id: str) -> None:
        self.display_id = display_id
        self._scope = runs.current().scope

    def update(self, value: object) -> None:
        runs.send("update", displayId=f"{self._scope} {self.display_id}", data=bundle(value))


def display(*values: object, display_id: str | bool | None = None) -> DisplayHandle | None:
    """Show values under the running cell. With a `display_id`, return a handle to update them."""
    name = uuid.uuid4().hex if display_id is True else display_id or None
    for value in values:
        output = {"output_type": "display_data", "data": bundle(value), "metadata": {}}
        runs.send("output", output=output, displayId=name and f"{runs.current().scope} {name}")
    return DisplayHandle(name) if name else None


def bundle(value: object) -> dict[str, Any]:
    """Every form of a value that it offers, by MIME type."""
    text = pprint.pformat(value, width=100, compact=True, sort_dicts=False)
    if len(text) > _MOST_CHARACTERS:
        text = text[:_MOST_CHARACTERS] + "\N{HORIZONTAL ELLIPSIS}"
    data: dict[str, Any] = {"text/plain": text}
    arrays = list(value.values()) if isinstance(value, dict) and value else [value]
    shown: Any = value
    if all(isinstance(array, np.ndarray) for array in arrays):
        shown = Preview(shown)
    elif (figure := sys.modules.get("matplotlib.figure")) and isinstance(value, figure.Figure):
        from _notebook import figures

        data["image/png"] = figures.png(value)
    # Looking on the type passes over classes, and objects that claim to have every attribute.
    for method, mime_type in _REPRESENTATIONS.items():
        if hasattr(type(shown), method):
            data[mime_type] = _without_metadata(getattr(shown, method)())
    if hasattr(type(shown), "_repr_mimebundle_"):
        data.update(_without_metadata(shown._repr_mimebundle_(include=None, exclude=None)) or {})
    return {
        mime_type: base64.b64encode(form).decode() if isinstance(form, bytes) else form
        for mime_type, form in data.items()
        if form is not None
    }


def _without_metadata(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


class Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, name: str) -> None:
        self._name = name

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if text:
            host.write(runs.current().count, self._name, text)
        return len(text)
