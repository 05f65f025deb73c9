"""The loop over time of RNN, GRU and LSTM.

One workgroup takes a narrow layer through many steps. It could not read a wide layer's weights
quickly enough, so many share its units, and meet between dispatches.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, Output, Pass, f32, launch_many, once, u32, vector
from onnxide.ir.context import target
from onnxide.ir.elementwise import cast
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import ceil_div, maximum, minimum
from onnxide.ir.views import narrow, reshape
from onnxide.kernels.reduce.rounds import BARRIER_WORK

_OWN_UNITS = 8
"""The units of a workgroup that shares a layer: their weights for a gate fill a memory sector."""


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
    in_one_product: bool = True
    """Whether a unit needs nothing of the others but their last state."""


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
    own, teams = _share(cell, lanes)
    threads = min(target().threads, -(-max(width // lanes, hidden) // 32) * 32)
    threads = threads if own == hidden else cell.gates * own // lanes * teams
    parts, step_work = -(-hidden // own), 2 * hidden * width
    span = max(target().tuning.group_work // (step_work + BARRIER_WORK), 1) if parts == 1 else 1
    rounds = maximum(ceil_div(steps, span), 1)
    y = Output((steps, directions, batch, hidden), projected.dtype)
    # Rounds write the states to two places in turn, and each workgroup counts them in a third.
    planes = len(initial) if rounds == 1 else 2 * len(initial) + 1
    last = Output(
        (planes, directions, batch, hidden), dtypes.FLOAT32, fuse=False, zeroed=rounds != 1
    )
    floats = _floats(cell, own, teams)
    spilled = 4 * floats + 16 > target().shared_bytes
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
        "rounds": None if rounds == 1 else u32(rounds),
        "hidden": hidden,
        "gates": cell.gates,
        "own": own,
        "teams": teams,
        "floats": floats,
        "loads": math.gcd(-(-hidden // teams), target().tuning.recurrent_loads),
        "backwards": cell.backwards,
        "activations": [[(name, *f32([a, b])) for name, a, b in each] for each in cell.activations],
        "clip": None if cell.clip is None else f32(cell.clip),
        "quantise_state": quantise_state,
    }
    work, groups = minimum(steps, span) * directions * batch * step_work, directions * batch * parts
    step = Pass(cell.template, groups, threads, params, bake=True, work=work, rounds=rounds)
    sequence, finals = launch_many([y, last], step)
    finals = cast(finals, projected.dtype)
    return [
        sequence,
        *(reshape(narrow(finals, 0, i, 1), last.shape[1:]) for i in range(len(initial))),
    ]


def _share(cell: Cell, lanes: int) -> tuple[int, int]:
    """The units of a workgroup, and the teams of its threads that split the state between them."""
    hidden, device = cell.hidden, target()
    teams = min(device.threads * lanes // (cell.gates * _OWN_UNITS), 32)
    wide = hidden > _OWN_UNITS and cell.gates * hidden**2 >= device.tuning.recurrent_weights
    fits = 4 * _floats(cell, _OWN_UNITS, teams) + 16 <= device.shared_bytes
    return (_OWN_UNITS, teams) if wide and fits and cell.in_one_product else (hidden, 1)


def _floats(cell: Cell, own: int, teams: int) -> int:
    """A workgroup's memory: the hidden state, a vector for the cell, and each team's sums."""
    return cell.hidden + own + teams * cell.gates * own
