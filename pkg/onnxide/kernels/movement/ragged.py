"""Sequences of different lengths that lie end to end, as continuous batching packs them."""

from __future__ import annotations

from typing import NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, per_element
from onnxide.ir.elementwise import apply, cast, where
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, less
from onnxide.ir.views import narrow, reshape, unsqueeze
from onnxide.kernels.movement.rearrange import concat, gather, iota


class Ragged(NamedTuple):
    """Every member is a vector of int32."""

    starts: Tensor
    lengths: Tensor
    sequence: Tensor
    """Of each token, as is its `position` there."""
    position: Tensor

    @classmethod
    def of(cls, offsets: Tensor, tokens: Size) -> Ragged:
        require(offsets.rank == 1 and less(1, offsets.size), "the offsets hold no sequence")
        offsets, batch = cast(offsets, dtypes.INT32), offsets.size - 1
        misfit = Fault("the offsets of the sequences must rise from 0 to the token count")
        template = "movement/sequence_of.wgsl"
        own = per_element(
            template, (tokens,), dtypes.INT32, cost=16, offsets=offsets, misfit=misfit
        )
        starts = narrow(offsets, 0, 0, batch)
        position = apply("sub", iota(tokens, dtypes.INT32), gather(starts, own, 0))
        return cls(starts, apply("sub", narrow(offsets, 0, 1, batch), starts), own, position)

    def read(self, past: Tensor, x: Tensor, sequence: Tensor, position: Tensor) -> Tensor:
        """Rows of `x`. Negative positions count back into `past`, which is [batch, held, ...]."""
        batch, held = past.shape[:2]
        rows = concat([reshape(past, (batch * held, *past.shape[2:])), x], 0)
        early = apply("mul", apply("add", sequence, 1), held)
        late = apply("add", gather(self.starts, sequence, 0), batch * held)
        return gather(
            rows, apply("add", where(apply("less", position, 0), early, late), position), 0
        )

    def before(self, past: Tensor, x: Tensor, back: int) -> Tensor:
        """For each token, the row that came `back` earlier in its sequence."""
        return self.read(past, x, self.sequence, apply("sub", self.position, back))

    def latest(self, past: Tensor, x: Tensor, ends: Tensor) -> Tensor:
        """What `past` becomes once each sequence has reached its `ends`, which are [batch, ...]."""
        batch, held = past.shape[:2]
        position = apply("add", unsqueeze(ends, -1), apply("sub", iota(held, dtypes.INT32), held))
        return self.read(
            past, x, reshape(iota(batch, dtypes.INT32), (batch, *[1] * ends.rank)), position
        )

    def captured(self, counts: Tensor | None, capacity: int) -> tuple[Tensor, Tensor]:
        """For speculative decoding: [batch, capacity] lengths of prefixes, and which are wanted."""
        require(counts is not None, "a state_update_capacity needs capture_count")
        assert counts is not None
        wanted = unsqueeze(apply("min", reshape(counts, self.lengths.shape), self.lengths), 1)
        ends = apply("add", iota(capacity, dtypes.INT32), 1)
        return apply("min", ends, unsqueeze(self.lengths, 1)), apply("less_equal", ends, wanted)
