"""Running totals along an axis."""

from __future__ import annotations

import itertools
from functools import partial

from onnxide.ir.elementwise import apply, retype
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.views import axis_index, narrow
from onnxide.kernels.movement.on_host import is_short, slices
from onnxide.kernels.movement.rearrange import concat
from onnxide.kernels.reduce.scan import scan
from onnxide.ops.registry import HostInt, op


def _flipped(x: Tensor, axis: int) -> Tensor:
    return narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def _running(x: Tensor, axis: int, combine: str, exclusive: int = 0, reverse: int = 0) -> Tensor:
    axis = axis_index(axis, x.rank)
    if reverse:
        return _flipped(_running(_flipped(x, axis), axis, combine, exclusive), axis)
    if is_short(x) and x.rank == 1 and combine in ("add", "mul") and x.dtype.is_integer:
        # Exporters turn a list of sizes into offsets or strides this way.
        first = literal([int(combine == "mul")], x.dtype)
        totals = list(itertools.accumulate(slices(x, 0), partial(apply, combine), initial=first))
        return concat(totals[:-1] if exclusive else totals[1:], 0)
    return retype(scan(x, axis, combine, exclusive=bool(exclusive)), x.dtype)


@op(since=11)
def CumSum(x: Tensor, axis: HostInt, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(x, axis, "add", exclusive, reverse)


@op(since=26)
def CumProd(x: Tensor, axis: HostInt, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(x, axis, "mul", exclusive, reverse)


@op(since=29)
def LogCumSumExp(x: Tensor, *, axis: int = 0) -> Tensor:
    require(x.dtype.is_float, f"the input must be a float, not {x.dtype}")
    return _running(x, axis, "log_add_exp")
