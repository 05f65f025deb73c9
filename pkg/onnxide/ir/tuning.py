"""The tuning table: every choice of tile, team and threshold that depends on the kind of adapter.

Kernels read it through `target().tuning`, and keep within the `Target`'s limits themselves.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias


class Tile(NamedTuple):
    """A workgroup computes `rows` by `columns`, each thread `thread_rows` by `thread_columns`."""

    rows: int
    columns: int
    depth: int
    """How far along K one stage in workgroup memory reaches."""
    thread_rows: int
    thread_columns: int
    teams: int = 1
    """Groups of threads that share a stage's depth, and add their sums at the end."""
    padded: bool = True
    """Whether staged rows that would start in the same memory banks are moved apart."""
    buffers: int = 1
    """With two, a stage is written while the last is still read, which saves a barrier."""

    @property
    def threads(self) -> int:
        return self.rows * self.columns // (self.thread_rows * self.thread_columns) * self.teams

    @property
    def strips(self) -> int:
        """The vectors of one stage."""
        return self.rows * self.pitch + (self.columns + self.padded) * self.depth // 4

    @property
    def shared_vectors(self) -> int:
        sums = self.rows * self.columns * self.teams if self.teams > 1 else 0
        return max(self.strips * self.buffers, sums // 4)

    @property
    def pitch(self) -> int:
        """The vectors from one staged row of A to the next."""
        return self.depth // 4 + (self.padded and self.depth % 32 == 0)


Tiles: TypeAlias = tuple[tuple[Tile, int], ...]


class Block(NamedTuple):
    """Each of `across` by `down` threads of attention scores `rows` queries, `4 * quads` keys."""

    across: int
    down: int
    rows: int = 4
    quads: int = 1
    loads: int = 4
    """The most vectors that a thread fetches ahead."""
    written_out: int = 64
    """Multiplications in an inner loop's body. More take longer to compile, and more registers."""


@dataclass(frozen=True)
class Tuning:
    """The defaults were measured on NVIDIA's H100 and H200."""

    busy_groups: int = 512
    """Workgroups that keep the device busy."""
    busy_threads: int = 1 << 16
    """Threads that do."""

    product_tiles: Tiles = (
        (Tile(128, 128, 16, 8, 8, buffers=2), 800),
        (Tile(128, 64, 16, 8, 8), 700),
        (Tile(48, 64, 16, 12, 4), 380),
        (Tile(32, 64, 32, 8, 4, teams=2), 320),
        (Tile(32, 32, 32, 4, 4, teams=2), 380),
        (Tile(16, 32, 32, 4, 4, teams=4), 500),
        (Tile(16, 32, 64, 4, 4, teams=8), 100),
        (Tile(16, 16, 128, 4, 4, teams=16), 0),
        (Tile(32, 32, 16, 4, 4), 0),
    )
    """Each tile, with the fewest workgroups for which it beats the next one. The last is for a
    short K, and for devices with low limits. With none, each thread computes a block alone."""
    unpacking_tiles: Tiles = ((Tile(64, 64, 32, 8, 4), 200), *product_tiles[4:])
    """Those for weights that are dequantised as they are staged, if they differ."""
    row_teams: bool = True
    """Whether the threads of a product of few rows share its depth, and add their sums."""
    packed_dot: bool = True
    """Whether packed 8-bit dot products beat widening the bytes."""
    fused_multiply_add: bool = True
    """Whether `fma` is known to round once. WGSL lets it round the product too."""
    packed_tiles: Tiles = (
        (Tile(64, 64, 128, 4, 4), 200),
        (Tile(32, 32, 128, 4, 4, teams=2), 0),
        (Tile(64, 32, 64, 8, 4), 700),
        (Tile(32, 32, 64, 4, 4), 0),
        (Tile(32, 64, 32, 4, 4), 0),
    )
    """As `product_tiles`, for rows rounded to bytes. A tile's depth must divide K."""
    winograd_channels: int = 30
    """What `channels * maps / (channels + maps)` must pass for a 3×3 convolution to go by tiles:
    about twice the device's operations for each byte that it can read."""
    winograd_tiles: int = 64
    winograd_work: int = 1 << 30
    """The fewest tiles, and operations of the direct sum, for which that pays."""
    winograd_bytes: int = 1 << 28
    """The most that its transformed pixels take. A larger image goes in bands."""
    concat_cost: int = 2
    """What reading through a concatenation costs when four elements come from one part."""
    wide_stores: int = 1 << 16
    """From this many elements on, an expression is stored four at a time."""
    attention_blocks: tuple[Block, ...] = (
        Block(8, 16),
        Block(16, 8),
        Block(8, 8),
        Block(16, 4),
        Block(4, 4),
    )
    """Attention takes the first that suits its sizes and the device."""
    large_attention_blocks: tuple[Block, ...] = (Block(8, 16, quads=2, loads=6, written_out=512),)
    """These go before them if there are `many_scores`."""
    attention_groups: int = 600
    """Up to so many workgroups are then made by splitting the keys."""
    many_scores: int = 1 << 21
    """From here on, a larger block and a second pass pay for themselves."""
    attention_tiles: bool = True
    """Whether attention stages its operands. If not, each thread takes a few queries alone."""
    block_threads: int = 16
    """The workgroup size of kernels whose threads work alone: a few SIMD vectors."""

    row_threads: int = 256
    """The workgroup size of reductions, norms and softmax."""
    row_registers: int = 8
    """The most vectors of its row that a thread of theirs holds, to read it only once."""

    group_work: int = 1 << 30
    """Operations that one workgroup may do in one dispatch: well under a second on a slow GPU."""
    small_plane: int = 1 << 14
    """The most elements of a group that one team normalises. Larger ones take three dispatches."""
    recurrent_loads: int = 32
    """The loads of weights that a thread of a recurrence keeps under way."""
    recurrent_weights: int = 1 << 17
    """From this many weights on, workgroups share a recurrence, and each step is a dispatch."""

    chain_work: int = 1 << 28
    """Operations up to which kernels in a row share a dispatch. Beyond that, tiles that share
    their weights win the dispatches back."""

    guess_bytes: int | None = 1 << 20
    """From so many bytes of weights on, pipelines are compiled before the first run, for a guess
    at it. Never, if compiling would take the cores that loading and other runs need."""


_DISCRETE = Tuning()
_INTEGRATED = Tuning(
    busy_groups=96,
    busy_threads=1 << 14,
    product_tiles=(
        (Tile(64, 64, 16, 8, 4), 48),
        (Tile(32, 32, 32, 4, 4, teams=2), 32),
        (Tile(16, 32, 64, 4, 4, teams=8), 0),
        (Tile(32, 32, 16, 4, 4), 0),
    ),
    unpacking_tiles=(),
    fused_multiply_add=False,
    packed_tiles=((Tile(64, 64, 64, 4, 4), 32), (Tile(32, 64, 32, 4, 4), 0)),
    large_attention_blocks=(),
    attention_groups=96,
    winograd_channels=64,
    winograd_work=1 << 28,
    winograd_bytes=1 << 26,
    chain_work=1 << 26,
    recurrent_loads=8,
)

TUNINGS = {
    "discrete": _DISCRETE,
    # The kernels of a GPU with its quickest tile to compile, to try them on a software adapter.
    "one-tile": replace(
        _DISCRETE,
        product_tiles=_DISCRETE.product_tiles[-1:],
        unpacking_tiles=(),
        fused_multiply_add=False,
        packed_tiles=_DISCRETE.packed_tiles[-1:],
        guess_bytes=None,
    ),
    # These two are not measured. Such GPUs are full with few workgroups, have fewer registers for
    # a thread, and read memory more slowly beside their arithmetic.
    "integrated": _INTEGRATED,
    "mobile": replace(
        _INTEGRATED,
        busy_groups=32,
        busy_threads=1 << 12,
        product_tiles=((Tile(64, 64, 16, 4, 4), 32), *_INTEGRATED.product_tiles[-3:]),
        packed_tiles=_DISCRETE.packed_tiles[-1:],
        row_threads=128,
        row_registers=4,
        winograd_channels=128,
        chain_work=1 << 24,
    ),
    # Workgroup memory is ordinary memory on a CPU, so staging gains nothing. It costs much:
    # SwiftShader compiles a store for each of its words, and switches threads at each barrier.
    "software": Tuning(
        product_tiles=(),
        unpacking_tiles=(),
        row_teams=False,
        packed_dot=False,
        fused_multiply_add=False,
        attention_tiles=False,
        row_threads=16,
        row_registers=0,
        chain_work=0,
        recurrent_loads=8,
        recurrent_weights=1 << 30,
        winograd_channels=64,
        guess_bytes=None,
    ),
}
