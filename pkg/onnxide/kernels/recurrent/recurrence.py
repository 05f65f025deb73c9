"""The loop over time of RNN, GRU and LSTM: a workgroup for each sequence, a span at a time."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, Output, Pass, f32, launch_many, once, u32, vector
from onnxide.ir.context import target
from onnxide.ir.elementwise import cast
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import ceil_div, maximum
from onnxide.ir.views import narrow, reshape

_BARRIER_WORK = 1 << 14
"""A step's waits take about as long as this many operations, however narrow the layer is."""


class Activation(NamedTuple):
    name: str
    alpha: float
    beta: float


class Cell(NamedTuple):
    """What one step computes. Its template extends recurrence.wgsl."""

    template: str
    gates: int
    hidden: int
    backwards: tuple[bool, ...]
    """For each direction."""
    activations: tuple[tuple[Activation, ...], ...]
    """For each of the cell's functions, then for each direction."""
    clip: float | None


def recur(
    cell: Cell,
    projected: Tensor,
    weights: Tensor,
    lengths: Tensor | None,
    initial: list[Tensor | None],
    *,
    quantise_state: bool = False,
    **params: Any,
) -> list[Tensor]:
    """Every step's hidden state as [time, direction, batch, hidden], then each final state.

    `projected` is what the input adds to the gates, [time, batch, direction, gates * hidden].
    `weights` is [direction, hidden, gates * hidden], and `initial` has an entry for each state.
    """
    steps, batch, directions, _ = projected.shape
    hidden, width = cell.hidden, cell.gates * cell.hidden
    lanes = 4 if hidden % 4 == 0 else 1
    threads = min(target().threads, -(-max(width // lanes, hidden) // 32) * 32)
    y = Output((steps, directions, batch, hidden), projected.dtype)
    last = Output((len(initial), directions, batch, hidden), dtypes.FLOAT32, fuse=False)
    # The sums of the gates, the hidden state, and a second vector that the cell uses as it likes.
    floats = width + 2 * hidden
    spilled = 4 * floats > target().shared_bytes
    span = max(target().tuning.group_work // (2 * hidden * width + _BARRIER_WORK), 1)
    params |= {
        "projected": once(projected),
        "weights": vector(weights, lanes),
        "lengths": lengths,
        "bad_length": None if lengths is None else Fault("a sequence length is out of range"),
        "initial": initial,
        "y": y,
        "last": last,
        "spill": Output((directions * batch, floats), dtypes.FLOAT32, fuse=False)
        if spilled
        else None,
        "span": u32(span),
        "hidden": hidden,
        "width": width,
        "loads": math.gcd(hidden, target().tuning.recurrent_loads),
        "backwards": cell.backwards,
        "activations": [[(name, *f32([a, b])) for name, a, b in each] for each in cell.activations],
        "clip": None if cell.clip is None else f32(cell.clip),
        "quantise_state": quantise_state,
    }
    work = 2 * y.shape[0] * directions * batch * hidden * width
    wave = directions * batch
    groups = wave * maximum(ceil_div(steps, span), 1)
    step = Pass(cell.template, groups, threads, params, bake=True, work=work, wave=wave)
    sequence, finals = launch_many([y, last], step)
    finals = cast(finals, projected.dtype)
    return [
        sequence,
        *(reshape(narrow(finals, 0, i, 1), last.shape[1:]) for i in range(len(initial))),
    ]
