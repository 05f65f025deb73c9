"""The transpose of a sliding window: each input spreads over one, and overlaps add up."""

from __future__ import annotations

import math
from collections.abc import Sequence

from onnxide.codegen.dispatch import i32, once, per_element, u32
from onnxide.ir.functions import check_call
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, less_equal, maximum
from onnxide.kernels.checks import require_choice
from onnxide.kernels.conv.window import Window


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
    require_choice(
        "auto_pad", auto_pad or "NOTSET", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    )
    strides, dilations = tuple(strides or [1] * rank), tuple(dilations or [1] * rank)
    pads = pads if pads and auto_pad in ("NOTSET", "") else [0] * 2 * rank
    output_padding = output_padding or [0] * rank
    lengths = {len(kernel), len(strides), len(dilations), len(pads) / 2, len(output_padding)}
    suits = lengths == {rank} and (not output_shape or len(output_shape) in (rank, rank + 2))
    require(rank > 0 and suits, f"the kernel and the attributes must suit {rank} spatial axes")
    positive = min(*kernel, *strides, *dilations) > 0
    require(positive, "the kernel, strides and dilations must be positive")
    before: list[Size] = list(pads[:rank])
    after: list[Size] = list(pads[rank:])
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
