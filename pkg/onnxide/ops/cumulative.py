"""Running totals along an axis."""

from __future__ import annotations

import itertools
import operator

from onnxide import dtypes
from onnxide.ir.elementwise import retype
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Expr
from onnxide.ir.views import axis_index, narrow
from onnxide.kernels.reduce.scan import scan
from onnxide.ops.registry import HostInt, op


def _flipped(x: Tensor, axis: int) -> Tensor:
    return narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def _running(x: Tensor, axis: int, combine: str, exclusive: int = 0, reverse: int = 0) -> Tensor:
    axis = axis_index(axis, x.rank)
    if reverse:
        return _flipped(_running(_flipped(x, axis), axis, combine, exclusive), axis)
    if x.host is not None and x.rank == 1 and x.dtype is dtypes.INT64:
        # Exporters turn a list of sizes into offsets or strides this way.
        function, first = (operator.add, 0) if combine == "add" else (operator.mul, 1)
        totals = list(itertools.accumulate(x.host.tolist(), function, initial=first))
        if all(isinstance(total, Expr) or -(2**63) <= total < 2**63 for total in totals):
            return literal(totals[:-1] if exclusive else totals[1:], x.dtype)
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
