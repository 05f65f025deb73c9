"""How a workgroup of attention.wgsl stages heads of a given depth within the device's limits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnxide.ir.context import per_target, target
from onnxide.ir.symbolic import Size, less_equal
from onnxide.ir.tuning import Block

_MOST_SUMS = 32


class Staging(NamedTuple):
    """A `Block` for heads of one depth. Lengths along the depth count vectors of four."""

    across: int
    down: int
    rows: int
    quads: int
    sums: int
    """The vectors of weighted values that a thread holds."""
    holds: bool
    """Whether the queries stay in workgroup memory. If not, they pass through with the keys."""
    chunk: int
    """The depth of the keys that is staged at a time."""
    piece: int
    """The values that are."""
    steps: tuple[int, int]
    """Of each product's inner loop, that are written out."""

    @property
    def queries(self) -> int:
        return self.rows * self.down

    @property
    def keys(self) -> int:
        return 4 * self.quads * self.across

    def shared_bytes(self, key_quads: int, value_quads: int) -> int:
        pitch = self.chunk | 1
        held = self.queries * (-(-key_quads // self.chunk) * self.chunk | 1) * self.holds
        scoring = (self.keys + self.queries * (not self.holds)) * pitch
        weighing = self.queries * (self.keys // 4 + 1) + self.piece * value_quads
        return 16 * (held + max(scoring, weighing) + self.queries // 4 * (self.across + 1))


def _divisor(n: int, most: int) -> int:
    return next(each for each in range(max(min(n, most), 1), 0, -1) if n % each == 0)


def _stagings(block: Block, key_quads: int, value_quads: int) -> Iterator[Staging]:
    """The fastest first."""
    across, down, rows, quads, most_loads, written_out = block
    threads, keys, own = across * down, 4 * quads * across, -(-value_quads // across)
    if threads > target().threads or rows * own > _MOST_SUMS:
        return
    for loads in range(most_loads, 0, -2):
        for holds in (True, False):
            most = max(loads * threads // (keys + rows * down * (not holds)), 1)
            even = _divisor(key_quads, most)
            chunk = even if 2 * even >= min(most, key_quads) else most
            piece = 4 * _divisor(keys // 4, loads * threads // (4 * value_quads))
            steps = (
                _divisor(chunk, written_out // (16 * rows * quads)),
                _divisor(piece // 4, written_out // (16 * rows * own)),
            )
            yield Staging(across, down, rows, quads, rows * own, holds, chunk, piece, steps)


@per_target
def fitting(blocks: tuple[Block, ...], depth: int, value_depth: int) -> tuple[Staging, ...]:
    """Those of `blocks` that the device has room for."""
    quads, room = (-(-depth // 4), -(-value_depth // 4)), target().shared_bytes
    ways = (
        [s for s in _stagings(block, *quads) if s.shared_bytes(*quads) <= room] for block in blocks
    )
    return tuple(each[0] for each in ways if each)


def snuggest(tiles: Sequence[Staging], queries: Size, keys: Size) -> Staging:
    """The first that is light on registers and can be more than half full, or else the last."""

    def suits(tile: Staging) -> bool:
        spare = less_equal(2 * queries, tile.queries) == 1 or less_equal(2 * keys, tile.keys) == 1
        return not spare and 2 * tile.sums <= _MOST_SUMS

    return next(filter(suits, tiles), tiles[-1])
