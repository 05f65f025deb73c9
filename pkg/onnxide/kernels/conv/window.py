"""The geometry of a sliding window, for convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from onnxide.errors import LimitError, ModelError
from onnxide.ir.guards import decide, require
from onnxide.ir.symbolic import Size, ceil_div, less, less_equal, maximum

_MAX_REACH = 1 << 30
"""Shaders hold a position in a window as an i32."""


class Window(NamedTuple):
    """One entry for each spatial axis. `before` and `after` are the padding."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[Size, ...]
    after: tuple[Size, ...]
    outputs: tuple[Size, ...]


def checked_attributes(
    rank: int,
    kernel: Sequence[int],
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    pads: Sequence[int] | None,
    auto_pad: str,
) -> tuple[tuple[int, ...], tuple[int, ...], list[Size], list[Size]]:
    """The strides, the dilations, and the padding before and after, with their defaults."""
    strides, dilations = tuple(strides or [1] * rank), tuple(dilations or [1] * rank)
    pads = pads if pads and auto_pad in ("NOTSET", "") else [0] * 2 * rank
    if not rank or {len(kernel), len(strides), len(dilations), len(pads) / 2} != {rank}:
        raise ModelError(f"the kernel, strides, dilations and pads must suit {rank} spatial axes")
    if min(*kernel, *strides, *dilations) < 1:
        raise ModelError("the kernel, strides and dilations must be positive")
    reach = max([(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations)])
    if (most := max(reach, *dilations, *strides)) > _MAX_REACH:
        raise LimitError(
            f"a window reaches or steps over {most} elements; the limit is {_MAX_REACH}"
        )
    if auto_pad not in ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ModelError(f"auto_pad is {auto_pad!r}, not NOTSET, VALID, SAME_UPPER or SAME_LOWER")
    return strides, dilations, list(pads[:rank]), list(pads[rank:])


def window(
    extents: Sequence[Size],
    kernel: Sequence[int],
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    overhang: bool = False,
    pad_undilated: bool = False,
) -> Window:
    """The window that ONNX's attributes describe, over an input with these spatial `extents`.

    With `overhang`, a window counts even if it is larger than the input, by less than a stride.
    onnxruntime's pools have that from dividing toward zero, and models have come to rely on it.
    With `pad_undilated`, SAME pads for the bare kernel, as its MaxPool and LpPool do.
    """
    strides, dilations, before, after = checked_attributes(
        len(extents), kernel, strides, dilations, pads, auto_pad
    )
    outputs: list[Size] = []
    for axis, (extent, stride) in enumerate(zip(extents, strides, strict=True)):
        reach = (kernel[axis] - 1) * dilations[axis] + 1
        count, covered = ceil_div(extent, stride), kernel[axis] if pad_undilated else reach
        if same := auto_pad.startswith("SAME"):
            total = covered - 1 if stride == 1 else (count - 1) * stride + covered - extent
            odd = int(auto_pad == "SAME_LOWER")
            before[axis] = (maximum(total, 0) + odd) // 2
            if stride > covered + 1:
                # Windows far apart leave elements over, and onnxruntime skips some at the start.
                before[axis] -= maximum(-total - odd - (not overhang), 0) // 2
            after[axis] = maximum(total, 0) - (maximum(total, 0) + odd) // 2
        if not same or covered != reach:
            room = extent + before[axis] + after[axis] - reach
            upward = ceil_mode or (overhang and stride > 1 and decide(less(room, 0)))
            count = (ceil_div(room, stride) if upward else room // stride) + 1
            if ceil_mode:
                # A last window that would start in the padding is dropped.
                count = count - less_equal(extent + before[axis], (count - 1) * stride)
            require(less_equal(0, count), f"the window is larger than axis {axis + 2}, padded")
        outputs.append(count)
    return Window(tuple(kernel), strides, dilations, tuple(before), tuple(after), tuple(outputs))
