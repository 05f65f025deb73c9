"""What the padded and the packed indexers of sparse attention share."""

from __future__ import annotations

from typing import NamedTuple

from onnxide import dtypes
from onnxide.errors import ModelError
from onnxide.ir.elementwise import apply, cast, retype
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Size, all_of, divides, equal, less, less_equal, real
from onnxide.ir.views import narrow, reshape, unsqueeze
from onnxide.kernels.attention.heads import default_scale
from onnxide.kernels.attention.sparse import select_blocks
from onnxide.kernels.checks import require_choice, require_float32, shaped
from onnxide.kernels.movement.rearrange import concat, gather_or_zeros, iota
from onnxide.kernels.reduce.rows import normalize

_INT = dtypes.INT32


def given(name: str, x: Tensor | None, *shape: Size) -> Tensor:
    if x is None:
        raise ModelError(f"the input {name} is missing")
    return shaped(name, x, shape) if shape else x


class Indexer(NamedTuple):
    """A `gated` one has the policy csa, and selects compressed keys. Others select tokens."""

    gains: tuple[Tensor, Tensor]
    tables: tuple[Tensor, Tensor]
    depth: int
    gated: bool
    ratio: int
    blocks: int
    epsilon: float
    scale: float
    head_weight_scale: float

    @classmethod
    def of(
        cls,
        weights: tuple[Tensor | None, ...],
        batch: Size,
        *,
        policy_mode: str,
        compress_ratio: int,
        token_budget: int = 0,
        index_topk: int = 0,
        epsilon: float = 1e-6,
        scale: float = 0.0,
        head_weight_scale: float = 0.0,
    ) -> Indexer:
        require_choice("policy_mode", policy_mode, ("qsa", "csa"))
        require(0 < compress_ratio < 2**16, "compress_ratio must be from 1 to 65,535")
        gated = policy_mode == "csa"
        blocks = index_topk if gated else token_budget // compress_ratio
        whole = blocks > 0 and token_budget % compress_ratio == 0
        require(whole, "index_topk must be positive, or token_budget a multiple of compress_ratio")
        require_float32(*weights)
        depth = specialize(given("query_norm_weight", weights[0]).size, "it is a head's size")
        first, second = (given("a norm's weight", x, depth) for x in weights[:2])
        cos = given("cos_cache", weights[2])
        require(cos.rank in (2, 3) and less(0, cos.size), "cos_cache must be a table, or a batch")
        width = cos.shape[-1]
        fits = less_equal(2 * width, depth) if gated else less_equal(width, depth)
        require(all_of(fits, gated or divides(2, width)), f"cannot turn {width} of {depth} values")
        require(cos.rank == 2 or equal(cos.shape[0], batch), f"cos_cache must have {batch} tables")
        tables = cos, given("sin_cache", weights[3], *cos.shape)
        numbers = compress_ratio, blocks, epsilon, scale, head_weight_scale
        return cls((first, second), tables, depth, gated, *numbers)

    def split(self, query: Tensor, key: Tensor | None) -> tuple[Tensor, Tensor]:
        """From rows, [tokens, heads, depth] queries and their keys."""
        require_float32(query, key)
        (tokens, width), depth = query.shape, self.depth
        width -= 0 if key or self.gated else depth
        require(all_of(less(0, width), divides(depth, width)), f"{query} has no heads of {depth}")
        key = given("key", key) if key or self.gated else narrow(query, 1, width, depth)
        return reshape(narrow(query, 1, 0, width), (tokens, width // depth, depth)), key

    def turned(self, x: Tensor, gain: Tensor, entries: Tensor, positions: Tensor) -> Tensor:
        """[rows, heads, depth], normalised and rotated, in float32."""
        x = apply(
            "mul", normalize(retype(x, dtypes.FLOAT32), [2], self.epsilon, centre=False), gain
        )
        *each, count, width = self.tables[0].shape
        rows = apply("min", apply("max", positions, 0), count - 1)
        rows = apply("add", rows, apply("mul", entries, count)) if each else rows
        cos, sin = (
            unsqueeze(gather_or_zeros(reshape(t, (t.size // width, width)), rows, 0), 1)
            for t in self.tables
        )
        # csa turns neighbours at the end of a head, and qsa two halves at its start.
        part = 2 * width if self.gated else width
        start, axis = (self.depth - part, 3) if self.gated else (0, 2)
        form = (width, 2) if self.gated else (2, width // 2)
        pairs = reshape(narrow(x, 2, start, part), (*x.shape[:2], *form))
        cos, sin = (
            unsqueeze(t, 3) if self.gated else reshape(t, (*t.shape[:2], *form)) for t in (cos, sin)
        )
        others = concat([apply("neg", narrow(pairs, axis, 1, 1)), narrow(pairs, axis, 0, 1)], axis)
        y = apply("add", apply("mul", pairs, cos), apply("mul", others, sin))
        rest = narrow(x, 2, start + part, self.depth - start - part)
        return concat([narrow(x, 2, 0, start), reshape(y, (*x.shape[:2], part)), rest], 2)

    def keys(self, pooled: Tensor, entries: Tensor, positions: Tensor) -> Tensor:
        return reshape(
            self.turned(unsqueeze(pooled, 1), self.gains[1], entries, positions), pooled.shape
        )

    def windows(self, starts: Tensor) -> Tensor:
        """The places of the window from each of `starts`. A gated one takes that before it too."""
        back = self.ratio * self.gated
        return apply(
            "add", unsqueeze(starts, -1), apply("sub", iota(back + self.ratio, _INT), back)
        )

    @property
    def slots(self) -> int:
        return self.blocks if self.gated else (self.blocks + 1) * self.ratio - 1

    def select(
        self,
        q: Tensor,
        keys: Tensor,
        entries: Tensor,
        at: Tensor,
        seen: Tensor,
        weights: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """As `select_blocks`, for queries at the positions `at`."""
        q, scale = self.turned(q, self.gains[0], entries, at), default_scale(self.scale, self.depth)
        if weights is not None:
            scale = real("mul", scale, default_scale(self.head_weight_scale, q.shape[1]))
        size = 1 if self.gated else self.ratio
        return select_blocks(
            q,
            keys,
            entries,
            seen,
            weights=weights,
            scale=scale,
            blocks=self.blocks,
            size=size,
            slots=self.slots,
        )

    def closed_by(self, positions: Tensor) -> Tensor:
        """How many windows end at or before each position."""
        return apply("div", apply("add", positions, 1), self.ratio)


def positions_of(ids: Tensor) -> Tensor:
    """`position_ids` as a vector of int32."""
    return reshape(cast(apply("min", apply("max", ids, -1), 2**30), _INT), (ids.size,))
