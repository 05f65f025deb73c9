"""The rotary embeddings that onnxruntime's tools write into models."""

from __future__ import annotations

import numpy as np

from onnxide import dtypes
from onnxide.ir.elementwise import apply, cast
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.views import narrow, permute, reshape
from onnxide.kernels.attention.heads import join_heads, rotate, split_heads
from onnxide.kernels.checks import shaped
from onnxide.kernels.movement.rearrange import iota, take
from onnxide.ops.registry import op


def _by_head(x: Tensor, cos: Tensor, sin: Tensor, heads: int, width: int) -> list[Tensor]:
    """`x` by head, and the columns of the tables that turn `width` values of each."""
    require(cos.rank == sin.rank == 2, "the cosine and sine tables must be matrices")
    sin = shaped("the sine table", sin, cos.shape)
    half = specialize(cos.shape[1], "it gives the size of a head")
    if x.rank == 3 and not heads:
        require(half > 0, "the tables are empty")
        heads = specialize(x.shape[2], "it gives the number of heads") // (2 * half)
    require(width // 2 <= half, f"the tables are narrower than {width // 2}")
    tables = [narrow(table, 1, 0, width // 2 or half) for table in (cos, sin)]
    return [x if x.rank == 4 else split_heads(x, heads), *tables]


@op(domain="com.microsoft")
def RotaryEmbedding(
    x: Tensor,
    position_ids: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    del is_packed_batching, scale  # Neither changes onnxruntime's result.
    heads, cos, sin = _by_head(x, cos_cache, sin_cache, num_heads, rotary_embedding_dim)
    if position_ids.rank < 2:
        first = cast(reshape(position_ids, ()), dtypes.INT32)
        position_ids = apply("add", iota(heads.shape[2], dtypes.INT32), first)
    require(position_ids.rank <= 2, "position_ids must be [batch, positions], or one value")
    y = rotate(heads, cos, sin, position_ids, interleaved=bool(interleaved))
    return y if x.rank == 4 else join_heads(y)


@op(domain="com.microsoft")
def MRotaryEmbedding(
    x: Tensor,
    position_ids: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    *,
    mrope_section: list[int],
    interleaved: int = 0,
    is_packed_batching: int = 0,
    mrope_layout: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    del is_packed_batching
    heads, cos, sin = _by_head(x, cos_cache, sin_cache, num_heads, rotary_embedding_dim)
    pairs = cos.shape[1]
    divides = len(mrope_section) == 3 and min(mrope_section) >= 0 and sum(mrope_section) == pairs
    require(divides, f"mrope_section must divide {pairs} pairs in three, and is {mrope_section}")
    require(mrope_layout in (0, 1), f"mrope_layout must be 0 or 1, not {mrope_layout}")
    streams = np.repeat(np.arange(3), mrope_section)
    if mrope_layout:
        streams[:] = 0
        for stream in (1, 2):
            streams[stream : 3 * mrope_section[stream] : 3] = stream
    ids = shaped("position_ids", position_ids, (3, heads.shape[0], heads.shape[2]))
    rows = take(permute(cast(ids, dtypes.INT32), (1, 2, 0)), literal(streams, dtypes.UINT32), 2)
    if scale != 1:
        cos, sin = (apply("mul", table, scale) for table in (cos, sin))
    y = rotate(heads, cos, sin, rows, interleaved=bool(interleaved))
    return y if x.rank == 4 else join_heads(y)
