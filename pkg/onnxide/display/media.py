"""Arrays as PNG and WAV files, with the standard library alone: Pyodide has no Pillow."""

from __future__ import annotations

import base64
import io
import struct
import wave
import zlib

import numpy as np

from onnxide.dtypes import Array

_PNG_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}

# Lightness rises evenly along the ramp, so it also reads in greyscale.
COLOUR_RAMP = ((16, 12, 42), (72, 28, 122), (168, 48, 122), (240, 116, 72), (253, 236, 170))
NOT_FINITE = (0, 200, 200)


def png(pixels: Array) -> bytes:
    """Encode `uint8` pixels of shape (height, width, 1, 3 or 4)."""
    height, width, channels = pixels.shape
    rows = np.zeros((height, 1 + width * channels), np.uint8)  # Each opens with filter type 0.
    rows[:, 1:] = pixels.reshape(height, -1)
    header = struct.pack(">IIBBBBB", width, height, 8, _PNG_COLOUR_TYPES[channels], 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes(), 3), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def wav(samples: Array, rate: int) -> bytes:
    """Encode samples in [-1, 1] of shape (channels, frames) as 16-bit PCM."""
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setnchannels(len(samples))
        writer.setsampwidth(2)
        writer.setframerate(rate)
        writer.writeframes(np.round(samples.T * 32767).astype("<i2").tobytes())
    return file.getvalue()


def colours(values: Array, low: float, high: float) -> Array:
    """Map a matrix to RGB pixels. NaN and infinity get a colour outside the ramp."""
    finite = np.isfinite(values)
    position = (np.where(finite, values, low) - low) / ((high - low) or 1)
    stops = np.linspace(0, 1, len(COLOUR_RAMP))
    channels = [np.interp(position, stops, ramp) for ramp in zip(*COLOUR_RAMP, strict=True)]
    pixels = np.stack(channels, axis=-1).round().astype(np.uint8)
    pixels[~finite] = NOT_FINITE
    return pixels


def data_url(mime_type: str, data: bytes) -> str:
    return f"data:{mime_type};base64,{base64.b64encode(data).decode()}"
