"""Recurrent layers. The input's share of every step is one matrix product, made beforehand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnxide import dtypes
from onnxide.errors import ModelError
from onnxide.ir.elementwise import apply, cast, full, where
from onnxide.ir.guards import decide, require, specialize
from onnxide.ir.nodes import Tensor, Value
from onnxide.ir.outcomes import Outcome, followed_by
from onnxide.ir.symbolic import less
from onnxide.ir.views import narrow, permute, reshape
from onnxide.kernels.checks import require_choice, require_float32, shaped
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.matmul.weights import repack
from onnxide.kernels.movement.rearrange import concat, iota
from onnxide.kernels.recurrent.recurrence import Activation, Cell, recur
from onnxide.kernels.reduce.rows import reduce
from onnxide.ops.control import scan_steps
from onnxide.ops.movement import ReverseSequence
from onnxide.ops.registry import op

_BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
_PARAMETERS: dict[str, tuple[float, ...]] = {
    "relu": (),
    "tanh": (),
    "sigmoid": (),
    "affine": (0.0, 0.0),
    "leakyrelu": (0.01,),
    "thresholdedrelu": (0.0,),
    "scaledtanh": (0.0, 0.0),
    "hardsigmoid": (0.2, 0.5),
    "elu": (1.0,),
    "softsign": (),
    "softplus": (),
}
"""onnxruntime's defaults of the alpha and the beta that each activation takes."""
_KINDS = {
    "rnn": (1, ("tanh",)),
    "gru": (3, ("sigmoid", "tanh")),
    "lstm": (4, ("sigmoid", "tanh", "tanh")),
}
"""The number of gates, and the usual activations."""


def _cell(
    kind: str,
    r: Tensor,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
) -> Cell:
    require_choice("direction", direction, _BACKWARDS)
    require(r.rank == 3, "R must have three axes")
    hidden = specialize(r.shape[2], "the state's memory is laid out by it")
    require(hidden > 0, "the hidden size must be positive")
    require(hidden_size in (None, hidden), f"hidden_size is {hidden_size}, but R's is {hidden}")
    require(clip is None or clip > 0, f"clip is {clip}, and must be positive")
    (gates, usual), backwards = _KINDS[kind], _BACKWARDS[direction]
    count = len(usual) * len(backwards)
    names = [name.lower() for name in activations or usual * len(backwards)]
    require(len(names) >= count, f"expected {count} activations, got {len(names)}")
    # Only a function that takes an alpha or a beta uses one up.
    given, chosen = (iter(activation_alpha), iter(activation_beta)), []
    for name in names[:count]:
        require_choice("an activation", name, _PARAMETERS)
        values = [next(*pair) for pair in zip(given, _PARAMETERS[name], strict=False)]
        chosen.append(Activation(name, *[*values, 0.0, 0.0][:2]))
    by_function = tuple(tuple(chosen[i :: len(usual)]) for i in range(len(usual)))
    return Cell(f"recurrent/{kind}.wgsl", gates, hidden, backwards, by_function, clip)


def _biases(cell: Cell, b: Tensor | None) -> tuple[Tensor, Tensor] | None:
    """The input's biases and the state's, in float32."""
    if b is None:
        return None
    width = cell.gates * cell.hidden
    b = cast(shaped("B", b, (len(cell.backwards), 2 * width)), dtypes.FLOAT32)
    return narrow(b, 1, 0, width), narrow(b, 1, width, width)


def _layer(
    cell: Cell,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    biases: tuple[Tensor, Tensor] | None,
    lengths: Tensor | None,
    initial: Sequence[Tensor | None],
    layout: int,
    **params: Any,
) -> Outcome:
    require_float32(x, w, r, *initial, params.get("peepholes"))
    require(x.rank == 3, "X must have three axes")
    require(layout in (0, 1), f"layout is {layout}, not 0 or 1")

    def swapped(tensor: Tensor) -> Tensor:
        return permute(tensor, (1, 0, 2)) if layout else tensor

    directions, width = len(cell.backwards), cell.gates * cell.hidden
    w = shaped("W", w, (directions, width, x.shape[2]))
    projected = matmul(x, reshape(repack(w, (2, 0, 1)), (x.shape[2], directions * width)))
    if biases is not None:
        projected = apply("add", projected, reshape(apply("add", *biases), (directions * width,)))
    steps, batch, _ = swapped(x).shape
    projected = reshape(swapped(projected), (steps, batch, directions, width))
    weights = repack(shaped("R", r, (directions, width, cell.hidden)), (0, 2, 1))
    if lengths is not None:
        lengths = cast(shaped("sequence_lens", lengths, (batch,)), dtypes.INT32)
    state = (directions, batch, cell.hidden)
    states = [None if s is None else shaped("an initial state", swapped(s), state) for s in initial]

    def finish(y: Tensor, *finals: Tensor) -> Outcome:
        return permute(y, (2, 0, 1, 3)) if layout else y, *map(swapped, finals)

    if params.get("quantise_state") and decide(less(1, batch)):
        stepped = _step_by_step(cell, projected, weights, lengths, states, **params)
        return followed_by(stepped, finish)
    return finish(*recur(cell, projected, weights, lengths, states, **params))


def _step_by_step(
    cell: Cell,
    projected: Tensor,
    weights: Tensor,
    lengths: Tensor | None,
    initial: list[Tensor | None],
    peepholes: Tensor | None,
    **params: Any,
) -> Outcome:
    """`recur` for a state that is quantised over the whole batch, so sequences keep in step."""
    steps, batch, directions, width = projected.shape
    shape = (directions, batch, cell.hidden)
    counts = full((batch,), steps, dtypes.INT32) if lengths is None else lengths

    def turned(x: Tensor, axis: int) -> Tensor:
        parts = [narrow(x, axis, i, 1) for i in range(len(cell.backwards))]
        pairs = zip(parts, cell.backwards, strict=True)
        return concat(
            [ReverseSequence(part, counts) if back else part for part, back in pairs], axis
        )

    def step(states: list[Tensor], inputs: list[Tensor], outer: dict[str, Any]) -> Outcome:
        hidden, memory = states
        count = hidden.shape[1]
        left = reshape(inputs[1], (count, 1))
        running = apply("greater", left, 0)
        # The last step's outputs set the range, and those of a sequence that had ended are zeros.
        rounded = _rounded_to_bytes(where(apply("less", left, 0), 0.0, hidden), (1, 2))
        now = reshape(inputs[0], (1, count, directions, width))
        plain = params | {"quantise_state": False, "peepholes": outer["peepholes"]}
        _, *after = recur(cell, now, outer["weights"], None, [rounded, memory], **plain)
        kept = [where(running, new, old) for new, old in zip(after, states, strict=True)]
        return *kept, where(running, after[0], 0.0)

    def finish(finals: Sequence[Tensor], stacked: Sequence[Tensor]) -> Outcome:
        y = permute(reshape(stacked[0], (steps, *shape)), (0, 2, 1, 3))
        ran = reshape(apply("greater", counts, 0), (batch, 1))
        ends = [where(ran, reshape(x, shape), 0.0) for x in finals]
        return permute(turned(y, 2), (0, 2, 1, 3)), *ends

    first = [state or full(shape, 0.0, projected.dtype) for state in initial]
    remaining = apply("sub", counts, reshape(iota(steps, dtypes.INT32), (steps, 1)))
    outer: dict[str, Value] = {"weights": weights, "peepholes": peepholes}
    return scan_steps(step, first, [turned(projected, 2), remaining], outer, 1, finish)


@op(since=7)
def RNN(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    layout: int = 0,
    **attributes: Any,
) -> Outcome:
    cell = _cell("rnn", r, **attributes)
    return _layer(cell, x, w, r, _biases(cell, b), sequence_lens, [initial_h], layout)


@op(since=7)
def GRU(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    layout: int = 0,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> Outcome:
    cell = _cell("gru", r, **attributes)._replace(in_one_product=bool(linear_before_reset))
    biases, late = _biases(cell, b), None
    if biases is not None and linear_before_reset:
        # The reset gate damps the candidate's share of the state's bias, so the kernel adds it.
        late = narrow(biases[1], 1, 2 * cell.hidden, cell.hidden)
        early = [narrow(biases[1], 1, 0, 2 * cell.hidden), full(late.shape, 0.0, late.dtype)]
        biases = biases[0], concat(early, 1)
    params: dict[str, Any] = {
        "linear_before_reset": bool(linear_before_reset),
        "candidate_bias": late,
    }
    return _layer(cell, x, w, r, biases, sequence_lens, [initial_h], layout, **params)


@op(since=7)
def LSTM(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    p: Tensor | None = None,
    *,
    input_forget: int = 0,
    layout: int = 0,
    _quantise_state: bool = False,
    **attributes: Any,
) -> Outcome:
    cell = _cell("lstm", r, **attributes)
    return _layer(
        cell,
        x,
        w,
        r,
        _biases(cell, b),
        sequence_lens,
        [initial_h, initial_c],
        layout,
        peepholes=None if p is None else shaped("P", p, (len(cell.backwards), 3 * cell.hidden)),
        input_forget=bool(input_forget),
        quantise_state=_quantise_state,
    )


def _dequantised(weights: Tensor, scale: Tensor | None, zero: Tensor | None) -> Tensor:
    """Weights of [direction, input, gates] as LSTM takes them. They stay packed in memory."""
    if scale is None or zero is None:
        raise ModelError("the scales and zero points of W and R are required")
    require(weights.rank == 3 and weights.dtype.is_integer, "W and R must be integers of rank 3")
    require(scale.rank in (1, 2), "a scale is for a direction, or for each of its columns")
    shape = (scale.shape[0], 1, scale.shape[1] if scale.rank == 2 else 1)
    zero = reshape(cast(shaped("a zero point", zero, scale.shape), dtypes.FLOAT32), shape)
    centred = apply("sub", cast(weights, dtypes.FLOAT32), zero)
    return permute(apply("mul", centred, reshape(scale, shape)), (0, 2, 1))


def _rounded_to_bytes(x: Tensor, axes: Sequence[int]) -> Tensor:
    """`x` at the nearest of 256 levels that span it, along `axes`, and zero."""
    below = apply("neg", apply("min", reduce(x, axes, "min"), 0.0))
    span = apply("add", apply("max", reduce(x, axes, "max"), 0.0), below)
    level = where(apply("equal", span, 0.0), 1.0, apply("div", span, 255.0))
    top = apply("sub", 255.0, apply("round", apply("div", below, level)))
    return apply("mul", apply("min", apply("round", apply("div", x, level)), top), level)


@op(domain="com.microsoft")
def DynamicQuantizeLSTM(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    p: Tensor | None = None,
    w_scale: Tensor | None = None,
    w_zero_point: Tensor | None = None,
    r_scale: Tensor | None = None,
    r_zero_point: Tensor | None = None,
    **attributes: Any,
) -> Outcome:
    """A batch's states share one range, as in onnxruntime on one thread."""
    require_float32(x)
    w, r = _dequantised(w, w_scale, w_zero_point), _dequantised(r, r_scale, r_zero_point)
    optional = (b, sequence_lens, initial_h, initial_c, p)
    return LSTM(
        _rounded_to_bytes(x, range(x.rank)), w, r, *optional, _quantise_state=True, **attributes
    )
