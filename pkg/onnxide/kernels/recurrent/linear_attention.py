"""Linear attention: a matrix of state for each head, held in registers for a whole prompt."""

from __future__ import annotations

from typing import Any, NamedTuple

from onnxide.codegen.dispatch import Fault, Output, Pass, f32, launch_many, once, u32, vector
from onnxide.dtypes import DType
from onnxide.errors import UnsupportedError
from onnxide.ir.context import target
from onnxide.ir.guards import specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Real, Size, maximum


class Layout(NamedTuple):
    """A thread holds `rows` by four values of the state, and a `team` holds four whole columns."""

    rows: int
    team: int
    quads: int
    """Teams in a workgroup."""
    chunk: int
    """Tokens that are staged at a time."""

    def shared_bytes(self, vectors: int) -> int:
        """`vectors` counts what each token has along the depth: a query, a key, maybe decays."""
        threads, depth_quads = self.team * self.quads, self.team * self.rows // 4
        return 16 * (self.chunk * (vectors * depth_quads + threads + self.quads + 1) + 2 * threads)


def _layout(depth: int, value_depth: int, vectors: int) -> Layout:
    rows = 4 if depth <= 16 else 8 if depth <= 64 else 16
    team = -(-depth // rows)
    quads = min(-(-value_depth // 4), max(min(64, target().threads) // team, 1))
    for chunk in (16, 8, 4, 2, 1) if depth > 16 else (4, 2, 1):
        layout = Layout(rows, team, quads, chunk)
        if team <= target().threads and layout.shared_bytes(vectors) <= target().shared_bytes:
            return layout
    raise UnsupportedError(f"heads of {depth} do not fit the device's workgroups")


def linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    past: Tensor | None,
    decay: Tensor | None,
    rate: Tensor | None,
    *,
    scale: Real,
    batch: Size,
    state_type: DType,
    offsets: Tensor | None = None,
    snapshots: Size | None = None,
) -> list[Tensor]:
    """The result for each token, the last state, and the states after the last `snapshots` tokens.

    `q`, `k`, `v`, the logarithm of the `decay` and the result are [tokens, heads, depth], where a
    decay's depth may be 1. With a `rate` [tokens, heads], the update is the delta rule. States are
    [batch, heads of `v`, depth, depth of `v`]. Neighbouring heads share those of an operand with
    fewer. The sequences are of one length, or lie between `offsets`.
    """
    tokens, states = v.shape[:2]
    depth, value_depth = (specialize(x.shape[2], "the state is held in registers") for x in (k, v))
    heads = maximum(q.shape[1], states)
    by_row = decay is not None and decay.shape[2] != 1
    layout = _layout(depth, value_depth, 2 + by_row)
    lanes, value_lanes = (1 if n % 4 else 4 for n in (depth, value_depth))
    y = Output((tokens, heads, value_depth), q.dtype)
    present = Output((batch, states, depth, value_depth), state_type)
    history = (
        [] if snapshots is None else [Output((snapshots, *present.shape), state_type, zeroed=True)]
    )
    params: dict[str, Any] = {
        "q": vector(q, lanes),
        "k": vector(k, lanes),
        "v": vector(v, value_lanes, reread=False),
        "past": past and vector(past, value_lanes, reread=False),
        "decay": decay and (vector(decay, lanes) if by_row else once(decay)),
        "rate": rate and once(rate),
        "by_row": by_row,
        "offsets": offsets,
        "misfit": offsets and Fault("the offsets of the sequences must rise to the token count"),
        "length": u32(tokens // maximum(batch, 1)),
        "scale": f32(scale),
        "depths": (depth, value_depth),
        "layout": layout,
        "y": y.target(lanes=value_lanes),
        "present": present.target(lanes=value_lanes),
        "history": history[0].target(lanes=value_lanes) if history else None,
    }
    groups = batch * heads * -(-value_depth // (4 * layout.quads))
    threads, work = layout.team * layout.quads, 8 * tokens * heads * depth * value_depth
    step = Pass("recurrent/linear_attention.wgsl", groups, threads, params, bake=True, work=work)
    return launch_many([y, present, *history], step)
