"""The arguments of the calls on pictures and buffers, as web/bridge/page.js takes them."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from onnxide.codegen.wgsl_library import environment
from onnxide.errors import InputError
from onnxide.runtime import bridge
from onnxide.runtime.sources import is_js

_SHADERS = ("draw", "from_image", "row_major")


@cache
def provide_shaders() -> None:
    """The executor's unbundled modules cannot import text."""
    texts = {
        name: environment().get_template(f"pictures/{name}.wgsl").render() for name in _SHADERS
    }
    bridge.ask("providePictureShaders", **texts)


def plain(**options: Any) -> dict[str, Any]:
    """Options as JSON can hold them, from NumPy's numbers too. The executor checks them."""
    found = {}
    for name, value in options.items():
        if not (value is None or isinstance(value, str)):
            try:
                value = np.asarray_chkfinite(value, float).tolist()
            except (TypeError, ValueError):
                raise InputError(f"{name} cannot be {value!r}") from None
        found[name] = value
    return found


def page_object(given: Any, name: str, kind: str) -> Any:
    if not is_js(given):
        raise InputError(f"{name} must be JavaScript's {kind}, not {type(given).__name__}")
    return given


def picture(source: Any) -> tuple[Any, list[int] | None]:
    """The blob to send, and its width and height if it holds pixels."""
    if is_js(source):
        return source, None
    if isinstance(source, (bytes, bytearray, memoryview)):
        return np.frombuffer(bytes(source), np.uint8), None
    if getattr(source, "mode", None) in ("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV"):
        source = source.convert("RGB")  # Pillow's array of these holds no red, green and blue.
    pixels = np.asarray(source)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        came = f"{pixels.dtype}{list(pixels.shape)}" if pixels.ndim else type(source).__name__
        raise InputError(
            "the picture must be an object of the page's, the bytes of a file, or a uint8 array "
            f"of height by width by 1, 3 or 4 channels, not {came}"
        )
    rgba = np.full((*pixels.shape[:2], 4), 255, np.uint8)
    rgba[..., :3] = pixels[..., :3]
    return rgba.reshape(-1), [pixels.shape[1], pixels.shape[0]]
