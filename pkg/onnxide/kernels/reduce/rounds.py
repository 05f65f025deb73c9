"""Splits a loop that one workgroup must take in order, to keep dispatches under the watchdog."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, u32
from onnxide.ir.context import target
from onnxide.ir.symbolic import Size, ceil_div, maximum, minimum

BARRIER_WORK = 1 << 14
"""A step's waits take about as long as this many operations, however little it computes."""


def in_rounds(step: Pass, steps: Size, step_work: Size, loops: Size) -> Pass:
    """`step`, which imports rounds.wgsl, for `loops` of `steps` that each do `step_work`."""
    span = maximum(target().tuning.group_work // (step_work + BARRIER_WORK), 1)
    progress = Output((step.groups,), dtypes.UINT32, zeroed=True)
    return step._replace(
        params=step.params | {"progress": progress, "span": u32(span)},
        work=minimum(steps, span) * loops * step_work,
        rounds=maximum(ceil_div(steps, span), 1),
    )
