"""The position of the largest or smallest element along an axis."""

from __future__ import annotations

import math

from onnxide import dtypes
from onnxide.codegen.dispatch import once, per_element
from onnxide.ir.elementwise import apply, cast, where
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import any_of, equal, less, product
from onnxide.ir.views import axis_index, memory_order
from onnxide.kernels.reduce.rows import reduce


def find_extreme(x: Tensor, axis: int, function: str, *, last: bool = False) -> Tensor:
    """Where the "max" or "min" is, as int64 with `axis` kept.

    As in a scan that compares each element with the best so far, a NaN wins only in first place.
    Each element becomes a 64-bit key, its rank above its position, so one plain reduction does it.
    """
    axis = axis_index(axis, x.rank)
    rows = product(x.shape[:axis] + x.shape[axis + 1 :])
    require(any_of(less(0, x.shape[axis]), equal(rows, 0)), f"axis {axis} is empty")
    if x.dtype.bits == 64:
        # Such a value leaves no room for a position, so look for its match instead.
        if x.dtype.is_float:
            is_nan, worst = apply("is_nan", x), -math.inf if function == "max" else math.inf
            found = apply("equal", x, reduce(where(is_nan, worst, x), [axis], function))
            x = where(is_nan, math.nan, cast(found, dtypes.FLOAT32))
        else:
            x = apply("equal", x, reduce(x, [axis], function))
        function = "max"
    keys = per_element(
        "reduce/ranked.wgsl",
        x.shape,
        dtypes.UINT64,
        order=memory_order(x),
        x=once(x),
        axis=axis,
        smallest=function == "min",
        last=last,
    )
    best = reduce(keys, [axis], "max")
    position = cast(best, dtypes.UINT32)
    return cast(position if last else apply("not", position), dtypes.INT64)
