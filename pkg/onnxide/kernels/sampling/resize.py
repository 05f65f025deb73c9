"""Resampling along some axes of a tensor, by the nearest element or by a filter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import f32, has_channel_quads, once, per_element
from onnxide.dtypes import DType
from onnxide.errors import UnsupportedError
from onnxide.ir.elementwise import apply, cast, retype
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Real, Size, real
from onnxide.ir.views import memory_order

_MOST_TAPS = 16
"""With more taps an element than this, a pass for each axis is cheaper than one for all."""


class Stretch(NamedTuple):
    """What happens to one axis. `start` and `end` crop it, as fractions of its length."""

    axis: int
    extent: Size
    scale: Real
    start: Real = 0.0
    end: Real = 1.0


@dataclass(frozen=True)
class Sampling:
    """Resize's attributes. `rounding` is its nearest_mode, or "legacy" for what Upsample does."""

    mode: str
    transformation: str = "asymmetric"
    rounding: str = "legacy"
    antialias: bool = False
    exclude_outside: bool = False
    cubic_coefficient: float = -0.75
    extrapolation: float = 0.0


def in_float32(operation: str, a: Real, b: Real) -> Real:
    """One step of float32 arithmetic on sizes: float64 would floor to other whole numbers."""
    return real("round32", real(operation, a, b))


def resize(x: Tensor, stretches: Sequence[Stretch], sampling: Sampling) -> Tensor:
    if not stretches:
        return x
    if sampling.mode == "nearest":
        return _sample("sampling/resize_nearest.wgsl", x, stretches, sampling)
    if x.dtype.kind not in ("f32", "i32", "u32"):
        raise UnsupportedError(f"the GPU interpolates in float32, and cannot take {x.dtype}")
    y = cast(x, dtypes.FLOAT32)
    taps = (2 if sampling.mode == "linear" else 4) ** len(stretches)
    apart = sampling.antialias or taps > _MOST_TAPS
    signal = x.rank == 3 and x.dtype.is_float and stretches[0].axis == 2 and taps == 2
    template = (
        "vocoder/resize_signal.wgsl" if signal and not apart else "sampling/resize_filter.wgsl"
    )
    inner_first = sorted(stretches, key=lambda each: -each.axis)
    for together in [[each] for each in inner_first] if apart else [stretches]:
        y = _sample(template, y, together, sampling)
        if sampling.antialias and x.dtype.is_integer:  # As in onnxruntime, each pass rounds.
            y = _clamped(apply("floor", apply("add", y, 0.5)), x.dtype)
    if x.dtype.is_float:
        return retype(y, x.dtype)
    # There, plain linear interpolation truncates.
    return cast(_clamped(apply("round", y), x.dtype) if sampling.mode == "cubic" else y, x.dtype)


def _clamped(y: Tensor, dtype: DType) -> Tensor:
    span = 2.0**dtype.bits
    lowest = -span / 2 if dtype.is_signed else 0.0
    return apply("min", apply("max", y, lowest), lowest + span - 1)


def _centring(stretch: Stretch, extent: Size) -> Real:
    """The shift that keeps the centre in place when the scaled length is not a whole number."""
    kept = in_float32("quotient", stretch.extent, in_float32("mul", stretch.scale, extent))
    return in_float32("mul", real("mul", extent, 0.5), in_float32("add", 1, real("mul", kept, -1)))


def _sample(template: str, x: Tensor, stretches: Sequence[Stretch], sampling: Sampling) -> Tensor:
    shape = list(x.shape)
    for stretch in stretches:
        shape[stretch.axis] = stretch.extent
    params: dict[str, Any] = {}
    if sampling.transformation == "half_pixel_symmetric":
        params["shifts"] = f32([_centring(each, x.shape[each.axis]) for each in stretches])
    if sampling.transformation == "tf_crop_and_resize":
        params["starts"] = f32([each.start for each in stretches])
        params["ends"] = f32([each.end for each in stretches])
        params["outside"] = cast(literal(sampling.extrapolation, dtypes.FLOAT32), x.dtype)
    if sampling.mode == "nearest":
        shrinks = all(isinstance(each.scale, float) and each.scale <= 1 for each in stretches)
        params |= {"x": once(x) if shrinks else x, "rounding": sampling.rounding}
    else:
        params |= {"x": x, "cubic": sampling.mode == "cubic", "antialias": sampling.antialias}
        params["exclude_outside"] = sampling.exclude_outside
        params["coefficient"] = f32(sampling.cubic_coefficient)
    wide = has_channel_quads(x) and "outside" not in params
    return per_element(
        template,
        shape,
        x.dtype,
        cost=16 if sampling.mode == "nearest" else 48,
        order=memory_order(x),
        wide=wide and all(each.axis != 1 for each in stretches),
        axes=tuple(each.axis for each in stretches),
        scales=f32([each.scale for each in stretches]),
        transformation=sampling.transformation,
        **params,
    )
