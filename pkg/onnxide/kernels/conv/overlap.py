"""The transpose of a sliding window: each input spreads over one, and overlaps add up."""

from __future__ import annotations

import math
from collections.abc import Sequence

from onnxide.codegen.dispatch import i32, once, per_element, u32
from onnxide.ir.functions import check_call
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, less_equal, maximum
from onnxide.kernels.conv.window import Window, checked_attributes


def transposed_window(
    extents: Sequence[Size],
    kernel: Sequence[int],
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
) -> Window:
    """The window that ConvTranspose's attributes describe. Its padding is cut off the output."""
    rank = len(extents)
    strides, dilations, before, after = checked_attributes(
        rank, kernel, strides, dilations, pads, auto_pad
    )
    output_padding = output_padding or [0] * rank
    suits = len(output_padding) == rank and len(output_shape or ()) in (0, rank, rank + 2)
    require(suits, f"output_padding and output_shape must suit {rank} spatial axes")
    outputs: list[Size] = []
    for axis, (extent, stride) in enumerate(zip(extents, strides, strict=True)):
        reach = (kernel[axis] - 1) * dilations[axis] + 1
        uncut = (extent - 1) * stride + reach + output_padding[axis]
        if output_shape or auto_pad.startswith("SAME"):
            total = maximum(
                uncut - (output_shape[axis - rank] if output_shape else extent * stride), 0
            )
            before[axis] = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            after[axis] = total - before[axis]
        count = output_shape[axis - rank] if output_shape else uncut - before[axis] - after[axis]
        require(less_equal(0, count), f"the padding of axis {axis + 2} is larger than the output")
        outputs.append(count)
    return Window(tuple(kernel), strides, dilations, tuple(before), tuple(after), tuple(outputs))


def overlap_add(
    columns: Tensor, blocks: Sequence[Size], sliding: Window, *, channels_last: bool
) -> Tensor:
    """Sum windows into an image. Each output gathers its terms, so there are no atomics.

    `columns` is [batch, groups, block, tap, channel of the group], `blocks` counts the windows
    along each axis, and `sliding.outputs` is the size of the image.
    """
    check_call(f"add_{columns.dtype.kind}", [columns.dtype] * 2)
    batch, groups, _, _, channels = columns.shape
    shape = (batch, groups * channels, *sliding.outputs)
    return per_element(
        "conv/overlap_add.wgsl",
        shape,
        columns.dtype,
        cost=16 * -(-math.prod(sliding.kernel) // math.prod(sliding.strides)),
        order=(0, *range(2, len(shape)), 1) if channels_last else None,
        columns=once(columns),
        blocks=u32(blocks),
        kernel=sliding.kernel,
        strides=sliding.strides,
        dilations=sliding.dilations,
        before=i32(sliding.before),
    )
