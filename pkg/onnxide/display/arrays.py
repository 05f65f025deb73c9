"""Arrays as something to look at or listen to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from onnxide.display import media
from onnxide.display.markup import render
from onnxide.dtypes import Array
from onnxide.errors import InputError

_MOST_ROWS, _MOST_COLUMNS = 12, 12
_MOST_PIXELS_A_SIDE = 1024
_MOST_POINTS = 600


class Image:
    """Pixels: (height, width), or with 1, 3 or 4 channels last or first.

    Integers run from 0 to 255 and floats from 0 to 1.
    """

    def __init__(self, pixels: ArrayLike) -> None:
        array = np.asarray(pixels)
        shape = array.shape
        if array.ndim == 4 and len(array) == 1:
            array = array[0]
        if array.ndim == 2:
            array = array[..., None]
        if array.ndim == 3 and array.shape[2] not in (1, 3, 4):
            array = array.transpose(1, 2, 0)
        if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
            raise InputError(f"an image has rows, columns and 1, 3 or 4 channels, not {shape}")
        values = _numbers(array, "an image") * (1 if array.dtype.kind in "iu" else 255)
        self._pixels = np.nan_to_num(values).clip(0, 255).round().astype(np.uint8)

    def _repr_png_(self) -> bytes:
        return media.png(self._pixels)

    def __repr__(self) -> str:
        return f"Image, {self._pixels.shape[1]} by {self._pixels.shape[0]} pixels"


class Heatmap:
    """A matrix in colour, row 0 on top, with a legend from `low` to `high`."""

    def __init__(
        self,
        values: ArrayLike,
        *,
        caption: str = "",
        low: float | None = None,
        high: float | None = None,
    ) -> None:
        self._values = _numbers(np.asarray(values), "a heatmap")
        if self._values.ndim != 2 or not self._values.size:
            raise InputError(f"a heatmap needs a matrix, not shape {self._values.shape}")
        least, greatest = _finite_range(self._values)
        self._range = (least if low is None else low, greatest if high is None else high)
        self._caption = caption

    def _repr_html_(self) -> str:
        return render("heatmap", **_heatmap(self._values, *self._range), caption=self._caption)

    def __repr__(self) -> str:
        return f"Heatmap of shape {self._values.shape}"


class Audio:
    """A player for float samples, (frames,) or (channels, frames). Scaled down if they clip."""

    def __init__(self, samples: ArrayLike, rate: int) -> None:
        array = np.atleast_2d(np.nan_to_num(_numbers(np.asarray(samples), "audio")))
        if array.ndim != 2 or len(array) > 2 or not array.size:
            shape = np.shape(samples)
            raise InputError(f"audio has shape (frames,) or (1 or 2, frames), not {shape}")
        if rate < 1:
            raise InputError(f"the sample rate must be positive, not {rate}")
        self._samples = array / max(1.0, float(np.abs(array).max()))
        self._rate = int(rate)

    def _repr_html_(self) -> str:
        source = media.data_url("audio/wav", media.wav(self._samples, self._rate))
        outline = _outline(self._samples[0], -1, 1)
        return render("audio", source=source, outline=outline, caption=repr(self))

    def __repr__(self) -> str:
        return f"Audio, {self._samples.shape[1] / self._rate:.1f} s at {self._rate:,} Hz"


class Preview:
    """An array, or a dict of them: small ones as a grid, large ones as a plot with statistics."""

    def __init__(self, arrays: Array | Mapping[str, Array]) -> None:
        self._arrays = arrays

    def _repr_html_(self) -> str:
        named = self._arrays if isinstance(self._arrays, Mapping) else {"": self._arrays}
        return render("arrays", arrays=[_describe(*item) for item in named.items()])

    def __repr__(self) -> str:
        return repr(self._arrays)


def _describe(name: str, array: Array) -> dict[str, Any]:
    view: dict[str, Any] = {"name": name, "dtype": array.dtype.name, "shape": array.shape}
    if not array.size or array.dtype.kind not in "biuf":
        return {**view, "text": np.array2string(array, threshold=100)}
    squeezed = np.atleast_2d(array.squeeze())
    matrix = squeezed[(0,) * (squeezed.ndim - 2)]
    if squeezed.ndim == 2 and len(matrix) <= _MOST_ROWS and matrix.shape[1] <= _MOST_COLUMNS:
        return {**view, "grid": _grid(matrix)}
    finite = array[np.isfinite(array)]
    view["not_finite"] = array.size - finite.size
    if finite.size:
        mean = float(finite.mean(dtype=np.float64))
        view["statistics"] = {"min": finite.min().item(), "mean": mean, "max": finite.max().item()}
    values = matrix.astype(np.float64)
    if len(matrix) == 1:
        return {**view, "outline": _outline(values[0], *_finite_range(values))}
    caption = f"The first of {array.size // matrix.size:,} matrices" if squeezed.ndim > 2 else ""
    return {**view, "heatmap": {**_heatmap(values, *_finite_range(values)), "caption": caption}}


def _grid(matrix: Array) -> list[list[tuple[str, float]]]:
    """The text of each element, with its magnitude from 0 to 1 for the shade behind it."""
    magnitudes = np.nan_to_num(np.abs(matrix.astype(np.float64)), posinf=0)
    shades = magnitudes / (magnitudes.max() or 1)
    return [
        [(_element_text(value), float(shade)) for value, shade in zip(row, shading, strict=True)]
        for row, shading in zip(matrix, shades, strict=True)
    ]


def _element_text(value: Any) -> str:
    return f"{float(value):.5g}" if isinstance(value, np.floating) else str(value)


def _heatmap(matrix: Array, low: float, high: float) -> dict[str, Any]:
    row_step, column_step = (-(-size // _MOST_PIXELS_A_SIDE) for size in matrix.shape)
    pixels = media.colours(matrix[::row_step, ::column_step], low, high)
    return {
        "source": media.data_url("image/png", media.png(pixels)),
        "aspect": min(max(matrix.shape[1] / matrix.shape[0], 1), 6),
        "low": float(low),
        "high": float(high),
        "ramp": ", ".join(f"rgb{colour}" for colour in media.COLOUR_RAMP),
    }


def _outline(values: Array, low: float, high: float) -> str:
    """SVG points, in a box of 600 by 100, around each stretch's extremes: no peak is lost."""
    heights = 98 - 96 * (np.nan_to_num(values, nan=low).clip(low, high) - low) / ((high - low) or 1)
    starts = np.linspace(0, len(values), min(len(values), _MOST_POINTS), endpoint=False).astype(int)
    across = np.linspace(0, 600, len(starts))
    top, bottom = np.minimum.reduceat(heights, starts), np.maximum.reduceat(heights, starts)
    points = zip(np.r_[across, across[::-1]], np.r_[top, bottom[::-1]], strict=True)
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in points)


def _finite_range(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)


def _numbers(array: Array, purpose: str) -> Array:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{purpose} needs real numbers, not {array.dtype}")
    return array.astype(np.float64)
