"""Arrays as something to look at or listen to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from onnxide.display import media
from onnxide.display.markup import format_label, format_value, render
from onnxide.dtypes import Array
from onnxide.errors import InputError

_MOST_ROWS, _MOST_COLUMNS = 12, 12
# No more than are shown, or the browser would leave some out.
_HEATMAP_HEIGHT, _HEATMAP_WIDTH = 260, 720
_MOST_POINTS = 600


class Image:
    """Pixels: (height, width), or with 1, 3 or 4 channels last or first.

    Black to white is `low` to `high`. Without them, it is 0 to 255 for integers, and 0 to 1 or
    0 to 255 for floats, whichever they fit. NaN and infinity are turquoise.
    """

    def __init__(
        self, pixels: ArrayLike, *, low: float | None = None, high: float | None = None
    ) -> None:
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
        values = _numbers(array, "an image")
        if high is None:
            high = _white(array) if low is None else float(_finite_range(array)[1])
        black, finite = low or 0, np.isfinite(values)
        levels = (np.where(finite, values, 0) - black) * (255 / ((high - black) or 1))
        self._pixels = levels.clip(0, 255).round().astype(np.uint8)
        if not finite.all():
            self._pixels = self._pixels.repeat(3 if array.shape[2] == 1 else 1, axis=2)
            self._pixels[~finite.all(axis=2)] = (*media.NOT_FINITE, 255)[: self._pixels.shape[2]]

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
        array = np.asarray(values)
        self._values = _numbers(array, "a heatmap")
        if self._values.ndim != 2 or not self._values.size:
            raise InputError(f"a heatmap needs a matrix, not shape {self._values.shape}")
        least, greatest = _finite_range(array)
        self._range = (least if low is None else low, greatest if high is None else high)
        self._caption = caption

    def _repr_html_(self) -> str:
        return render("heatmap", **_heatmap(self._values, *self._range), caption=self._caption)

    def __repr__(self) -> str:
        return f"Heatmap of shape {self._values.shape}"


class Audio:
    """A player for samples: (frames,), or with 2 channels first or last. Loud ones are scaled."""

    def __init__(self, samples: ArrayLike, rate: int) -> None:
        given = np.asarray(samples)
        array = np.atleast_2d(_numbers(given, "audio").squeeze())
        array = array.T if len(array) > 2 else array
        if array.ndim != 2 or len(array) > 2 or not array.size:
            raise InputError(f"audio has frames and 1 or 2 channels, not shape {given.shape}")
        if bad := np.count_nonzero(~np.isfinite(array)):
            raise InputError(f"{bad:,} of the audio's samples are NaN or infinite")
        if given.dtype in (np.uint8, np.int16):  # As in a WAV file.
            array = array / 128 - 1 if given.dtype == np.uint8 else array / 32768
        if rate < 1:
            raise InputError(f"the sample rate must be positive, not {rate}")
        self._samples = array / max(1.0, float(np.abs(array).max()))
        self._rate = int(rate)

    def _repr_html_(self) -> str:
        source = media.data_url("audio/wav", media.wav(self._samples, self._rate))
        outlines = [_outline(channel, -1, 1) for channel in self._samples]
        return render("audio", source=source, outlines=outlines, caption=repr(self))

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
        view["statistics"] = {"min": finite.min(), "mean": mean, "max": finite.max()}
    values = matrix.astype(np.float64)
    if len(matrix) == 1:
        return {**view, "outline": _outline(values[0], *_finite_range(values))}
    caption = f"The first of {array.size // matrix.size:,} matrices" if squeezed.ndim > 2 else ""
    return {**view, "heatmap": {**_heatmap(values, *_finite_range(matrix)), "caption": caption}}


def _grid(matrix: Array) -> list[list[tuple[str, float]]]:
    """The text of each element, with its magnitude from 0 to 1 for the shade behind it."""
    magnitudes = np.nan_to_num(np.abs(matrix.astype(np.float64)), posinf=0)
    shades = magnitudes / (magnitudes.max() or 1)
    return [
        [(format_label(value), float(shade)) for value, shade in zip(row, shading, strict=True)]
        for row, shading in zip(matrix, shades, strict=True)
    ]


def _white(pixels: Array) -> float:
    least, greatest = map(float, _finite_range(pixels))
    if pixels.dtype.kind in "iu":
        if least >= 0 and greatest <= 255:
            return 255
    # A model's picture often overshoots its range a little.
    elif least >= -0.5 and greatest <= 2:
        return 1
    elif 8 < greatest <= 384 and least >= -greatest / 2:
        return 255
    raise InputError(
        f"these pixels run from {format_label(least)} to {format_label(greatest)}, which is "
        "neither 0 to 1 nor 0 to 255: give low= and high= for black and white"
    )


def _heatmap(matrix: Array, low: float, high: float) -> dict[str, Any]:
    aspect = min(max(matrix.shape[1] / matrix.shape[0], 1), 6)
    shown = _pooled(matrix, _HEATMAP_HEIGHT, min(int(_HEATMAP_HEIGHT * aspect), _HEATMAP_WIDTH))
    label = format_value if format_label(low) == format_label(high) else format_label
    return {
        "source": media.data_url(
            "image/png", media.png(media.colours(shown, float(low), float(high)))
        ),
        "aspect": aspect,
        "rows": shown.shape[0],
        "columns": shown.shape[1],
        "low": label(low),
        "high": label(high),
        "ramp": ", ".join(f"rgb{colour}" for colour in media.COLOUR_RAMP),
    }


def _pooled(matrix: Array, *most: int) -> Array:
    """Of each block of values, the one furthest from the usual: no peak and no NaN is lost."""
    top = bottom = matrix
    for axis, (size, limit) in enumerate(zip(matrix.shape, most, strict=True)):
        if size > limit:
            starts = np.arange(limit, dtype=np.int64) * size // limit
            top = np.maximum.reduceat(top, starts.astype(np.intp), axis)
            bottom = np.minimum.reduceat(bottom, starts.astype(np.intp), axis)
    finite = matrix[np.isfinite(matrix)]
    usual = finite.mean() if finite.size else 0
    return np.where(top - usual >= usual - bottom, top, bottom)


def _outline(values: Array, low: float, high: float) -> str:
    """SVG points, in a box of 600 by 100, around each stretch's extremes: no peak is lost."""
    heights = 98 - 96 * (np.nan_to_num(values, nan=low).clip(low, high) - low) / ((high - low) or 1)
    starts = np.linspace(0, len(values), min(len(values), _MOST_POINTS), endpoint=False).astype(int)
    across = np.linspace(0, 600, len(starts))
    top, bottom = np.minimum.reduceat(heights, starts), np.maximum.reduceat(heights, starts)
    points = zip(np.r_[across, across[::-1]], np.r_[top, bottom[::-1]], strict=True)
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in points)


def _finite_range(values: Array) -> tuple[Any, Any]:
    """In the array's own type, which knows how many digits they have."""
    finite = values[np.isfinite(values)]
    return (finite.min(), finite.max()) if finite.size else (0.0, 1.0)


def _numbers(array: Array, purpose: str) -> Array:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{purpose} needs real numbers, not {array.dtype}")
    return array.astype(np.float64)
