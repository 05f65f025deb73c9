"""Resize and Upsample: from scales or sizes to what happens on each axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce

from onnxide.ir.guards import decide, present, require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import (
    Expr,
    Real,
    Size,
    all_of,
    any_of,
    equal,
    less,
    less_equal,
    real,
    whole,
)
from onnxide.ir.views import axis_index
from onnxide.kernels.checks import require_choice
from onnxide.kernels.sampling.resize import Sampling, Stretch, in_float32, resize
from onnxide.ops.registry import HostFloats, HostSizes, HostTensor, op

_TRANSFORMATIONS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_POLICIES = ("stretch", "not_larger", "not_smaller")


def _reals(x: Tensor | None) -> list[Real]:
    """The numbers of a host tensor. Scales that a graph computes from sizes stay expressions."""
    if x is None or x.host is None:
        return []
    return [item if isinstance(item, Expr) else float(item) for item in x.host.flat]


def _by_scales(x: Tensor, axes: Sequence[int], scales: Sequence[Real]) -> list[Stretch]:
    require(len(scales) == len(axes), f"expected {len(axes)} scales, got {len(scales)}")
    stretches = []
    for axis, scale in zip(axes, scales, strict=True):
        if not isinstance(scale, Expr):
            require(0 < scale < math.inf, f"the scale of axis {axis} is {scale}, not positive")
        if not isinstance(scale, Expr) and scale == int(scale):
            extent = x.shape[axis] * int(scale)
        else:
            extent = whole("trunc", in_float32("mul", scale, x.shape[axis]))
            require(less_equal(0, extent), f"the scale of axis {axis} is negative")
        stretches.append(Stretch(axis, extent, scale))
    # As in onnxruntime, scales that are too slight to change any extent change nothing.
    slight = all(not isinstance(scale, Expr) and 1 <= scale < 2 for scale in scales)
    if slight and decide(all_of(*(equal(x.shape[each.axis], each.extent) for each in stretches))):
        return [Stretch(axis, x.shape[axis], 1) for axis in axes]
    return stretches


def _by_sizes(x: Tensor, axes: Sequence[int], sizes: Sequence[Size], policy: str) -> list[Stretch]:
    require(len(sizes) == len(axes), f"expected {len(axes)} sizes, got {len(sizes)}")
    stretches = []
    for axis, size in zip(axes, sizes, strict=True):
        require(less_equal(0, size), f"the size of axis {axis} is negative")
        require(any_of(less(0, x.shape[axis]), equal(size, 0)), f"axis {axis} is empty")
        stretches.append(Stretch(axis, size, in_float32("quotient", size, x.shape[axis])))
    if policy == "stretch":
        return stretches
    choose = partial(real, "min" if policy == "not_larger" else "max")
    scale = reduce(choose, [each.scale for each in stretches])
    lengths = [in_float32("mul", scale, x.shape[axis]) for axis in axes]
    return [
        Stretch(axis, whole("floor", real("add", length, 0.5)), scale)
        for axis, length in zip(axes, lengths, strict=True)
    ]


def _keeps_extent(x: Tensor, stretch: Stretch) -> bool:
    """Guards only an axis that stays as it is: the kernel is right for the others either way."""
    before, after = x.shape[stretch.axis], stretch.extent
    return present(before) == present(after) and decide(equal(before, after))


@op(since=11)
def Resize(
    x: Tensor,
    roi: HostFloats | None = None,
    scales: HostTensor | None = None,
    sizes: HostSizes | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    transformation, policy = coordinate_transformation_mode, keep_aspect_ratio_policy
    require_choice("mode", mode, ("nearest", "linear", "cubic"))
    require_choice("coordinate_transformation_mode", transformation, _TRANSFORMATIONS)
    require_choice("nearest_mode", nearest_mode, _ROUNDINGS)
    require_choice("keep_aspect_ratio_policy", policy, _POLICIES)
    chosen = [axis_index(axis, x.rank) for axis in axes or range(x.rank)]
    require(len(set(chosen)) == len(chosen), f"the axes {chosen} repeat")
    factors = _reals(scales)
    require(bool(factors) != bool(sizes), "exactly one of scales and sizes must be given")
    stretches = _by_sizes(x, chosen, sizes, policy) if sizes else _by_scales(x, chosen, factors)
    if transformation == "tf_crop_and_resize" and roi:
        require(len(roi) == 2 * len(chosen), f"roi must hold {2 * len(chosen)} numbers")
        crops = zip(stretches, roi, roi[len(chosen) :], strict=False)
        stretches = [each._replace(start=start, end=end) for each, start, end in crops]

    def is_idle(stretch: Stretch) -> bool:
        """As in onnxruntime, such an axis is not cropped either."""
        if (sizes and policy == "stretch") or (antialias and stretch.scale != 1):
            return _keeps_extent(x, stretch)
        return stretch.scale == 1

    sampling = Sampling(
        mode,
        transformation,
        nearest_mode,
        bool(antialias),
        bool(exclude_outside),
        cubic_coeff_a,
        extrapolation_value,
    )
    return resize(x, [each for each in stretches if not is_idle(each)], sampling)


@op(name="Resize", since=10)
@op(since=7)
def Upsample(x: Tensor, scales: HostTensor, *, mode: str = "nearest") -> Tensor:
    mode = "linear" if mode == "bilinear" else mode
    require_choice("mode", mode, ("nearest", "linear"))
    stretches = _by_scales(x, range(x.rank), _reals(scales))
    return resize(x, [each for each in stretches if each.scale != 1], Sampling(mode))
