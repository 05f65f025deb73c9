"""Norms over whole planes of an image, which are few and can be very large."""

from __future__ import annotations

from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, each, f32, launch, u32, vector, worth_baking
from onnxide.ir.context import target
from onnxide.ir.nodes import Tensor, View, unwrap
from onnxide.ir.primitives import GroupNorm, compute
from onnxide.ir.symbolic import ceil_div, clamp, divides, exact_quotient, less_equal, product
from onnxide.ir.views import inverse, memory_order, permute, reshape
from onnxide.kernels.reduce.rows import normalize, rows_pass, team_size

_SHORT_ROW = 4096
"""A plane up to this size that lies together in memory is a row like any other."""


def unfolded(x: Tensor) -> Tensor:
    """`x`, which is [batch, groups, ...], in the axes of the channels-last image that it reshapes.

    An exporter spells a group norm as an instance norm on such a reshape.
    """
    image = unwrap(x)
    if image is x or not isinstance(image, View) or image.rank < 2 or image.shape[0] != x.shape[0]:
        return x
    channels = exact_quotient(image.shape[1], x.shape[1])
    return x if channels is None else reshape(image, (*x.shape[:2], channels, *image.shape[2:]))


def normalize_planes(x: Tensor, epsilon: float) -> Tensor:
    """`normalize` over all axes but the first two, with the result in the memory order of `x`."""
    order = [axis for axis in memory_order(x) or range(x.rank) if x.shape[axis] != 1]
    order = [axis for axis in range(x.rank) if x.shape[axis] == 1] + order
    rest = [axis for axis in order if axis > 1]
    before = [axis for axis in rest if x.shape[1] != 1 and order.index(axis) < order.index(1)]
    after = [axis for axis in rest if axis not in before]
    length, inner = (product(x.shape[axis] for axis in axes) for axes in (before, after))
    batch, groups = x.shape[:2]
    if length == 1:
        lanes = 4 if divides(4, inner) == 1 else 1
        batch, length, groups, inner = batch * groups, inner // lanes, 1, lanes
    fixed = isinstance(groups, int) and isinstance(inner, int) and groups * inner > 0
    short = groups == 1 and less_equal(length * inner, _SHORT_ROW) == 1
    if short or not fixed or x.dtype.kind != "f32":
        return normalize(x, range(2, x.rank), epsilon)
    order = [0, *before, 1, *after]
    stored = permute(x, order)
    result = compute(GroupNorm(reshape(stored, (batch, length, groups, inner)), epsilon))
    return permute(reshape(result, stored.shape), inverse(order))


def group_norm_kernel(op: GroupNorm) -> Tensor:
    """A small group gets a team of threads. A large one is measured in slices, which are merged."""
    batch, length, groups, inner = op.shape
    assert isinstance(groups, int) and isinstance(inner, int)
    columns, threads = groups * inner, min(target().threads, target().tuning.row_threads)
    x, y = reshape(op.x, (batch, length, columns)), Output((batch, length, columns), op.dtype)
    shared: dict[str, Any] = {"inner": inner, "groups": groups, "epsilon": f32(op.epsilon)}
    small = less_equal(length * inner, target().tuning.small_plane)
    lanes = 1 if inner % 4 else 4
    team = team_size(batch * groups, length * inner // lanes, strided=False)
    own = shared | {"x": vector(x, lanes), "y": y.target(lanes=lanes)}
    whole = rows_pass("reduce/plane.wgsl", batch * groups, team, strided=False, when=small, **own)

    lanes = 1 if columns % 4 else 4
    quads = columns // lanes
    across = -(-quads // -(-quads // min(64, threads)))
    turns = clamp(batch * length * quads // (2 * target().tuning.busy_threads), 4, 64)
    span = threads // across * turns
    slices = ceil_div(length, span)
    # For each slice and column its mean, and its squared distances from that.
    partial = Output((batch, slices * (1 - small), 2, columns), dtypes.FLOAT32, fuse=False)
    found = Output((batch, 2, columns), dtypes.FLOAT32, fuse=False)
    own = {"x": vector(x, lanes), "partial": partial.target(lanes=lanes), "span": u32(span)}
    count = batch * slices * -(-quads // across)
    measure = Pass("reduce/plane_slices.wgsl", count, threads, own | {"across": across}, 1 - small)
    own = shared | {"partial": partial, "found": found, "span": u32(span), "length": u32(length)}
    team = team_size(batch * groups, slices * inner, strided=False)
    merge = rows_pass(
        "reduce/plane_merge.wgsl", batch * groups, team, strided=False, when=1 - small, **own
    )
    own = {"x": vector(x, lanes), "found": found.target(lanes=lanes), "y": y.target(lanes=lanes)}
    scale = each("reduce/plane_scale.wgsl", batch * length * quads, 1 - small, **own)
    bake = worth_baking(16 * op.x.size)
    return launch(y, whole._replace(bake=bake), measure, merge, scale._replace(bake=bake))
