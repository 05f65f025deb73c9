"""Running totals along an axis, and the compaction that they give."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, Result, each, launch, launch_many, u32
from onnxide.dtypes import DType
from onnxide.ir.elementwise import cast
from onnxide.ir.functions import check_call
from onnxide.ir.nodes import Tensor, intern
from onnxide.ir.outcomes import Outcome, Read
from onnxide.ir.symbolic import Size, ceil_div, less, less_equal, minimum, product, select
from onnxide.ir.views import narrow, reshape
from onnxide.kernels.reduce.rows import rows_pass, team_size

_IDENTITY = {
    "add": "zero",
    "mul": "one",
    "max": "lowest",
    "min": "highest",
    "log_add_exp": "lowest",
}
_WIDE = {"f32": dtypes.FLOAT32, "i32": dtypes.INT32, "u32": dtypes.UINT32}
_IN_ORDER = 512
"""Up to this length one thread takes a line of floats, which then round exactly as on a CPU."""


def accumulator(dtype: DType) -> DType:
    """The type in which totals of `dtype` are kept."""
    return _WIDE.get(dtype.kind, dtype)


def scan(
    x: Tensor, axis: int, combine: str, *, exclusive: bool = False, segments: Tensor | None = None
) -> Tensor:
    """Running totals by add, mul, max, min or log_add_exp, in the type `accumulator` gives.

    `segments` numbers the places along the axis in rising order; each number starts a new total.
    """
    checked = "add" if combine == "log_add_exp" and x.dtype.kind == "f32" else combine
    check_call(f"{checked}_{x.dtype.kind}", [x.dtype] * 2)
    outer, length, inner = product(x.shape[:axis]), x.shape[axis], product(x.shape[axis + 1 :])
    source = reshape(x, (outer, length, inner))
    dtype, strided = accumulator(x.dtype), inner != 1
    most = 512 if strided else 4096
    slices, split = ceil_div(length, most), less(most, length)
    rounds = dtype.is_float and combine in ("add", "mul") and segments is None
    in_order = less_equal(length, _IN_ORDER) if rounds else 0

    def step(parts: Size, span: Size, when: Size, **params: Any) -> Pass:
        rows = outer * inner * parts
        defaults = {"carried": None, "exclusive": False, "only_total": False, "grain": u32(1)}
        shared = {"combine": combine, "identity": _IDENTITY[combine], "segments": segments}
        params = defaults | shared | params | {"each": u32(span)}
        team = select(in_order, 1, team_size(rows, span, strided=strided))
        return rows_pass("reduce/scan.wgsl", rows, team, strided=strided, when=when, **params)

    passes, carried = [], None
    if split != 0:
        totals, carried = (Output((outer, slices, inner), dtype, fuse=False) for _ in range(2))
        passes.append(step(slices, most, split, x=source, y=totals, only_total=True))
        passes.append(step(1, slices, split, x=totals, y=carried, grain=u32(most)))
    y = Output(source.shape, dtype)
    span = minimum(length, most)
    passes.append(step(slices, span, 1, x=source, y=y, carried=carried, exclusive=exclusive))
    return reshape(launch(y, *passes), x.shape)


def ranks(mask: Tensor) -> Tensor:
    """For each element of `mask`, in row-major order, how many up to and including it are true."""
    flat = reshape(cast(mask, dtypes.UINT32), (mask.size,))
    return intern(("ranks", flat), lambda: scan(flat, 0, "add"))


def compact(mask: Tensor, then: Callable[[Tensor], Outcome], *needs: Tensor) -> Read:
    """Continue with the row-major positions at which `mask` is true, as uint32.

    Their number is read back, once for all who ask about the same mask. `needs` are tensors that
    `then` uses and that are too costly to compute again.
    """
    counted = ranks(mask)

    def make() -> Tensor:
        chosen = Output(counted.shape, dtypes.UINT32, fuse=False)
        total = Output((), dtypes.UINT32, zeroed=True)
        step = each("reduce/compact.wgsl", counted.size, ranks=counted, chosen=chosen, total=total)
        return launch_many([chosen, total], step)[0]

    positions = intern(("compact", counted), make)
    assert isinstance(positions, Result)

    def resume(total: Tensor) -> Outcome:
        assert total.host is not None
        return then(narrow(positions, 0, 0, total.host.item()))

    return Read([positions.kernel.results[1]], resume, needs=(positions, *needs))
