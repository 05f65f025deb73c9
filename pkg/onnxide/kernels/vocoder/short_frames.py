"""Short STFT frames whose length is no power of two, as a product with a matrix.

Vocoders such as Kokoro's take `atan(imaginary / real)` of every bin, also of bins that are zero in
theory, as most are in silence. Under onnxruntime those hold the error of its float32 angles, about
1e-7 of the frame's peak, and the waveform depends on the phase of that error. So this matrix is
built from angles rounded in the same way. It is as accurate as onnxruntime for any signal.
"""

from __future__ import annotations

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array
from onnxide.ir.elementwise import apply, cast, retype
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Size
from onnxide.ir.views import narrow, reshape
from onnxide.kernels.matmul.product import matmul

_LONGEST = 32
"""Up to here the product costs no more than the stages of a fast transform."""


def is_short(length: Size) -> bool:
    return isinstance(length, int) and 0 < length <= _LONGEST and length & (length - 1) != 0


def transform_short(frames: Tensor, window: Array | None, *, onesided: bool) -> Tensor:
    """The spectra of real `frames`, which are [..., length, 1], as [..., bins, 2]."""
    length = frames.shape[-2]
    assert isinstance(length, int)
    bins = length // 2 + 1 if onesided else length
    weights = np.ones(length) if window is None else window.astype(np.float64)
    spectra = weights[:, None] * _impulse_spectra(length)[:, :bins]
    matrix = np.stack([spectra.real, spectra.imag], -1).reshape(length, 2 * bins)
    samples = cast(reshape(frames, frames.shape[:-1]), dtypes.FLOAT32)
    # The rounding of a float32 sum is as large as an empty bin, and differs between devices. So a
    # frame's level is taken out, and multiplies sums that are made here in float64.
    level = narrow(samples, -1, int(np.abs(weights).argmax()), 1)
    varying = matmul(apply("sub", samples, level), literal(matrix, dtypes.FLOAT32))
    y = apply("add", varying, apply("mul", level, literal(matrix.sum(0), dtypes.FLOAT32)))
    return retype(reshape(y, (*frames.shape[:-2], bins, 2)), frames.dtype)


def _phasors(angles: Array) -> Array:
    return np.asarray(np.exp(1j * angles.astype(np.float64)))


def _radix_two(x: Array, roots: Array) -> Array:
    if len(roots) == 1:
        return x
    even, odd = (np.tile(_radix_two(x[..., first::2], roots[::2]), 2) for first in (0, 1))
    return np.asarray(even + roots * odd)


def _impulse_spectra(length: int) -> Array:
    """Bluestein's method on each unit impulse, in float64 but for the angles."""
    size, places = 2 << (length - 1).bit_length(), np.arange(length)
    steps = places.astype(np.float32)
    chirp = _phasors(np.float32(-np.pi) * steps * steps / np.float32(length))
    roots = _phasors(np.arange(size, dtype=np.float32) * np.float32(-2 * np.pi / size))
    taps = np.zeros(size, complex)
    taps[places] = taps[-places] = chirp.conj()
    filtered = _radix_two(np.eye(length, size) * chirp[:, None], roots) * _radix_two(taps, roots)
    # A forward transform, read backwards, is the inverse one.
    return np.asarray(_radix_two(filtered, roots)[:, -places] * chirp / size)
