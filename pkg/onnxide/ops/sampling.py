"""Reading images at positions that are data: grids and regions of interest."""

from __future__ import annotations

from collections.abc import Sequence

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, f32, per_element, u32
from onnxide.errors import LimitError, UnsupportedError
from onnxide.ir.elementwise import cast, retype
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import all_of, any_of, equal, less, less_equal, product
from onnxide.ir.views import memory_order
from onnxide.kernels.checks import require_choice, require_float32, shaped
from onnxide.ops.registry import HostSizes, op

_TAPS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}
_MOST_SAMPLES = 256
"""Along each side of a bin. One thread takes them all, and a dispatch cannot be cancelled."""


@op(since=16)
@op(domain="com.microsoft")
def GridSample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    require_choice("mode", mode, _TAPS)
    require_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    require_float32(grid)
    require(x.rank == grid.rank > 2, "the input and the grid must have one rank, of at least 3")
    grid = shaped("the grid", grid, (x.shape[0], *grid.shape[1:-1], x.rank - 2))
    shape = (*x.shape[:2], *grid.shape[1:-1])
    require(any_of(less(0, x.size), equal(product(shape), 0)), "an empty image cannot be sampled")
    if mode != "nearest" and x.dtype.bits > 32:
        raise UnsupportedError(f"the GPU interpolates in float32, and cannot take {x.dtype}")
    source = x if mode == "nearest" else cast(x, dtypes.FLOAT32)
    y = per_element(
        "sampling/grid_sample.wgsl",
        shape,
        source.dtype,
        cost=64,
        order=memory_order(x),
        x=source,
        points=grid,
        taps=_TAPS[mode],
        padding=padding_mode,
        align_corners=bool(align_corners),
    )
    return retype(y, x.dtype)


@op(since=20)
def AffineGrid(theta: Tensor, size: HostSizes, *, align_corners: int = 0) -> Tensor:
    require_float32(theta)
    require(len(size) > 2, "size must hold the batch, the channels and the spatial sizes")
    require(all_of(*(less_equal(0, n) for n in size)), "size has a negative entry")
    rank = len(size) - 2
    return per_element(
        "sampling/affine_grid.wgsl",
        (size[0], *size[2:], rank),
        theta.dtype,
        cost=32,
        theta=shaped("theta", theta, (size[0], rank, rank + 1)),
        align_corners=bool(align_corners),
    )


def _regions(x: Tensor, rois: Tensor, columns: int, pooled: Sequence[int]) -> Tensor:
    require_float32(x, rois)
    require(x.rank == 4, "the input must have shape [batch, channels, height, width]")
    require(len(pooled) == 2 and min(pooled) > 0, "the output's height and width must be positive")
    return shaped("rois", rois, (*rois.shape[:1], columns))


@op(since=10)
def RoiAlign(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Tensor:
    usual = "half_pixel" if opset >= 16 else "output_half_pixel"
    transformation = coordinate_transformation_mode or usual
    choices = ("half_pixel", "output_half_pixel")
    require_choice("coordinate_transformation_mode", transformation, choices)
    require_choice("mode", mode.lower(), ("avg", "max"))
    require(sampling_ratio >= 0, "sampling_ratio cannot be negative")
    if sampling_ratio > _MOST_SAMPLES:
        raise LimitError(f"sampling_ratio is {sampling_ratio}; the limit is {_MOST_SAMPLES}")
    rois = _regions(x, rois, 4, (output_height, output_width))
    return per_element(
        "sampling/roi_align.wgsl",
        (rois.shape[0], x.shape[1], output_height, output_width),
        x.dtype,
        cost=128,
        order=memory_order(x),
        x=x,
        rois=rois,
        images=cast(shaped("batch_indices", batch_indices, rois.shape[:1]), dtypes.INT64),
        scale=f32(spatial_scale),
        sampling_ratio=u32(sampling_ratio),
        zero=u32(0),
        half_pixel=transformation == "half_pixel",
        average=mode.lower() == "avg",
        no_such_image=Fault("a batch index is out of range"),
    )


@op()
def MaxRoiPool(
    x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    rois = _regions(x, rois, 5, pooled_shape)
    return per_element(
        "sampling/roi_max.wgsl",
        (rois.shape[0], x.shape[1], *pooled_shape),
        x.dtype,
        cost=128,
        order=memory_order(x),
        x=x,
        rois=rois,
        scale=f32(spatial_scale),
        no_such_image=Fault("a batch index is out of range"),
    )
