"""A person's picture, sound or arrays, fitted to a model's inputs."""

from __future__ import annotations

import io
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from onnxide.display import example_feeds
from onnxide.display.markup import format_shape
from onnxide.dtypes import Array
from onnxide.errors import InputError, LoadError

SOUNDS = (".wav", ".mp3", ".ogg", ".oga", ".opus", ".flac", ".m4a", ".aac", ".webm")
_LUMA = (0.299, 0.587, 0.114)
_FREE_SIDE = 224
_FEWEST_SAMPLES = 256


@dataclass(frozen=True)
class PictureSlot:
    """An input that takes pixels."""

    spec: Any
    channels: int
    channels_last: bool
    size: tuple[int, int]

    def fill(self, pixels: Array, mean: ArrayLike, std: ArrayLike) -> dict[str, Array]:
        values = (pixels @ _LUMA)[..., None] if self.channels == 1 else pixels
        if self.spec.dtype.kind == "f":
            values = (values / 255 - np.asarray(mean)) / np.asarray(std)
        else:
            values = values.round()
        values = values if self.channels_last else values.transpose(2, 0, 1)
        batch = tuple(size if isinstance(size, int) else 1 for size in self.spec.shape[:-3])
        whole = np.broadcast_to(values, batch + values.shape)
        return {self.spec.name: np.ascontiguousarray(whole, self.spec.dtype)}


def picture_slot(session: Any) -> PictureSlot:
    for spec in _tensors(session):
        if len(spec.shape) not in (3, 4) or not (spec.dtype.kind == "f" or spec.dtype == np.uint8):
            continue
        first, middle, last = spec.shape[-3:]
        is_named = isinstance(first, str) and "chan" in first.lower()
        if last == 3 or (last == 1 and first not in (1, 3) and len(spec.shape) == 4):
            channels, channels_last, sides = last, True, (first, middle)
        elif first == 3 or is_named or (first == 1 and len(spec.shape) == 4):
            channels, channels_last, sides = 3 if is_named else first, False, (middle, last)
        else:
            continue
        height, width = (side if isinstance(side, int) else _FREE_SIDE for side in sides)
        return PictureSlot(spec, channels, channels_last, (height, width))
    raise _no_input(session, "a picture, with 1 or 3 channels")


def from_sound(session: Any, samples: Array) -> dict[str, Array]:
    """An input of a fixed length gets the start of the sound, or silence after its end."""
    for spec in _tensors(session):
        axes = [axis for axis, size in enumerate(spec.shape) if size != 1]
        if spec.dtype.kind != "f" or not axes or len(spec.shape) > 3:
            continue
        length = spec.shape[axes[-1]]
        length = length if isinstance(length, int) else len(samples)
        # Another fixed size means features, such as a mel spectrogram.
        others = [spec.shape[axis] for axis in axes[:-1]]
        is_features = len(others) > 1 or any(isinstance(size, int) for size in others)
        if is_features or (length < _FEWEST_SAMPLES and length != len(samples)):
            continue
        fitted = np.pad(samples[:length], (0, max(length - len(samples), 0)))
        shape = [length if axis == axes[-1] else 1 for axis in range(len(spec.shape))]
        return {spec.name: fitted.reshape(shape).astype(spec.dtype)}
    raise _no_input(session, "a sound's samples")


def from_arrays(session: Any, content: bytes, source: str) -> dict[str, Array]:
    """By name. Arrays that were saved without names go to the inputs in order."""
    try:
        loaded = np.load(io.BytesIO(content))
        arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise LoadError(f"{source} holds no arrays that NumPy can read safely") from error
    specs = {spec.name: spec for spec in session.inputs}
    names = {f"arr_{i}": name for i, name in enumerate(specs)} | {name: name for name in specs}
    if strangers := [name for name in arrays if name not in names]:
        raise InputError(f"{source} has {strangers}, but the model's inputs are {list(specs)}")
    given = {names[name]: array for name, array in arrays.items()}
    for name, array in given.items():
        dtype = specs[name].dtype
        if dtype is not None and dtype.kind == array.dtype.kind == "f":  # NumPy saves doubles.
            given[name] = array.astype(dtype)
    return given


def completed(session: Any, given: dict[str, Array]) -> dict[str, Any]:
    """`given`, with made-up feeds of matching sizes for the other inputs."""
    others = [spec.name for spec in session.inputs if spec.name not in given]
    for name, array in given.items():
        print(f"{name}: {array.dtype} {format_shape(array.shape)}, from your file")
    if not others:
        return given
    print(f"Made up: {', '.join(others)}")
    sizes = {
        size: actual
        for spec in session.inputs
        if spec.name in given
        for size, actual in zip(spec.shape or (), given[spec.name].shape)
        if isinstance(size, str)
    }
    return example_feeds(session, sizes) | given


def _tensors(session: Any) -> list[Any]:
    return [spec for spec in session.inputs if spec.dtype is not None and spec.shape]


def _no_input(session: Any, what: str) -> InputError:
    listed = "; ".join(
        f"{spec.name} is {spec.dtype} {format_shape(spec.shape)}" for spec in session.inputs[:6]
    )
    return InputError(f"no input takes {what} ({listed}). Prepare the arrays, and give an .npz")
