"""Fourier transforms, window functions and mel filters."""

from __future__ import annotations

import numpy as np

from onnxide import dtypes
from onnxide.codegen.dispatch import f32, per_element, u32
from onnxide.errors import UnsupportedError
from onnxide.ir.elementwise import apply, cast, retype
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Expr, Size, equal, less, less_equal, maximum, product
from onnxide.ir.views import axis_index, layout, move_axis, narrow, reshape, unsqueeze, view
from onnxide.kernels.checks import require_float32
from onnxide.kernels.movement.rearrange import fixed_values
from onnxide.kernels.signal.fourier import complex_signal, transform
from onnxide.kernels.vocoder.short_frames import is_short, transform_short
from onnxide.ops.registry import HostFloat, HostInt, HostSize, op


def _parts(x: Tensor) -> Tensor:
    """`x`, with a last axis that is known to be 1 for real numbers or 2 for complex ones."""
    require_float32(x)
    require(x.rank >= 2, "the signal needs an axis of time and one of real and imaginary parts")
    parts = specialize(x.shape[-1], "it tells real from complex")
    require(parts in (1, 2), f"the last axis has size {parts}, not 1 (real) or 2 (complex)")
    return reshape(x, (*x.shape[:-1], parts))


def _setting(length: Size) -> Size:
    """A length that is fed rarely changes, and is fastest fixed. One from a shape stays free."""
    if isinstance(length, Expr) and length.from_data:
        return specialize(length, "its factors decide the stages of the transform")
    return length


def _spectra(x: Tensor, length: Size, *, inverse: bool, onesided: bool) -> Tensor:
    """Transform along the last axis before the parts."""
    require(less(0, length), f"the length of the transform is {length}, and must be positive")
    to_real = inverse and onesided
    bins = length // 2 + 1 if onesided and not inverse else length
    rows = reshape(x, (product(x.shape[:-2]), *x.shape[-2:]))
    y = transform(complex_signal(rows, length, mirror=to_real), bins, inverse=inverse)
    y = narrow(y, 2, 0, 1) if to_real else y
    return retype(reshape(y, (*x.shape[:-2], *y.shape[1:])), x.dtype)


@op(since=17)
def DFT(
    x: Tensor,
    dft_length: HostSize | None = None,
    axis: HostInt | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Tensor:
    x = _parts(x)
    axis = axis_index((-2 if opset >= 20 else 1) if axis is None else axis, x.rank)
    require(axis != x.rank - 1, "the last axis holds real and imaginary parts, not the signal")
    if dft_length is not None:
        length = _setting(dft_length)
    else:
        length = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    y = _spectra(move_axis(x, axis, -2), length, inverse=bool(inverse), onesided=bool(onesided))
    return move_axis(y, -2, axis)


@op(since=17)
def STFT(
    signal: Tensor,
    frame_step: HostSize,
    window: Tensor | None = None,
    frame_length: HostSize | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    # PyTorch exports a real signal without its last axis, and onnxruntime accepts that.
    signal = _parts(unsqueeze(signal, 2) if signal.rank == 2 else signal)
    require(signal.rank == 3, "the signal must have shape [batch, time, 1 or 2]")
    require(less(0, frame_step), f"frame_step is {frame_step}, and must be positive")
    batch, samples, parts = signal.shape
    length = samples if frame_length is None else _setting(frame_length)
    if window is not None:
        require(window.rank == 1, "the window must have one axis")
        if frame_length is None:
            length = specialize(window.size, "its factors decide the stages of the transform")
        require(equal(window.size, length), f"the window has {window.size} points, not {length}")
    require(less_equal(length, samples), f"a frame of {length} is longer than the signal")
    base, (outer, along, inner), offset = layout(signal)
    shape = (batch, (samples - length) // frame_step + 1, length, parts)
    frames = view(base, shape, (outer, along * frame_step, along, inner), offset)
    short = parts == 1 and is_short(length)
    fixed = fixed_values(window) if short and window and window.dtype.native else None
    if window is not None and fixed is None:
        frames = apply("mul", frames, reshape(window, (length, 1)))
    if short:
        return transform_short(frames, fixed, onesided=bool(onesided))
    return _spectra(frames, length, inverse=False, onesided=bool(onesided))


def _as_output(y: Tensor, output_datatype: int) -> Tensor:
    dtype = dtypes.from_onnx(output_datatype)
    if dtype is dtypes.FLOAT64:
        raise UnsupportedError("the GPU computes this in float32, and cannot give float64")
    return cast(y, dtype)


def _cosine_window(size: Size, weights: list[float], periodic: int, datatype: int) -> Tensor:
    require(less_equal(0, size), f"the size is {size}, and cannot be negative")
    period = u32(size if periodic else maximum(size - 1, 0))
    y = per_element(
        "signal/cosine_window.wgsl",
        (size,),
        dtypes.FLOAT32,
        cost=64,
        period=period,
        weights=f32(weights),
    )
    return _as_output(y, datatype)


@op(since=17)
def HannWindow(size: HostSize, *, output_datatype: int = 1, periodic: int = 1) -> Tensor:
    return _cosine_window(size, [0.5, -0.5], periodic, output_datatype)


@op(since=17)
def HammingWindow(
    size: HostSize,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: int = 1,
    periodic: int = 1,
    opset: int,
) -> Tensor:
    weights = [alpha, -beta] if opset >= 29 else [25 / 46, -21 / 46]
    return _cosine_window(size, weights, periodic, output_datatype)


@op(since=17)
def BlackmanWindow(size: HostSize, *, output_datatype: int = 1, periodic: int = 1) -> Tensor:
    return _cosine_window(size, [0.42, -0.5, 0.08], periodic, output_datatype)


@op(since=17)
def MelWeightMatrix(
    num_mel_bins: HostInt,
    dft_length: HostInt,
    sample_rate: HostInt,
    lower_edge_hertz: HostFloat,
    upper_edge_hertz: HostFloat,
    *,
    output_datatype: int = 1,
) -> Tensor:
    require(num_mel_bins >= 0 and dft_length >= 0, "the sizes cannot be negative")
    require(sample_rate > 0, f"sample_rate is {sample_rate}, and must be positive")
    rows, limits = dft_length // 2 + 1, np.array([lower_edge_hertz, upper_edge_hertz])
    in_range = 0 <= limits[0] <= limits[1] and (dft_length + 1) * limits[1] < rows * sample_rate
    require(bool(in_range), "the edges must rise, between zero and half of the sample rate")
    # The triangles' corners are row numbers, floored from doubles as sizes are.
    low, high = 2595 * np.log10(1 + limits / 700)
    mels = low + np.arange(num_mel_bins + 2) * ((high - low) / (num_mel_bins + 2))
    corners = np.floor((dft_length + 1) * (700 * (10 ** (mels / 2595) - 1)) / sample_rate)
    edges = literal(corners, dtypes.INT32)
    y = per_element(
        "signal/mel_weights.wgsl", (rows, num_mel_bins), dtypes.FLOAT32, cost=32, edges=edges
    )
    return _as_output(y, output_datatype)
