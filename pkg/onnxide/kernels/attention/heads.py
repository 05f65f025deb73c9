"""What the attention operators share: heads, caches, masks and rotary positions."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import Fault, once, per_element, u32
from onnxide.errors import ModelError
from onnxide.ir.context import current
from onnxide.ir.elementwise import apply, call, cast
from onnxide.ir.guards import decide, require
from onnxide.ir.nodes import Tensor
from onnxide.ir.primitives import Step
from onnxide.ir.symbolic import Real, Size, all_of, divides, equal, less_equal, real
from onnxide.ir.views import broadcast_to, narrow, permute, reshape, unsqueeze
from onnxide.kernels.attention.fused import masked, positions, scaled
from onnxide.kernels.checks import require_float32
from onnxide.kernels.movement.rearrange import concat, conform
from onnxide.kernels.reduce.rows import normalize


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, positions, heads * depth] as [batch, heads, positions, depth]."""
    if x.rank != 3:
        raise ModelError(f"expected [batch, positions, hidden], got {list(x.shape)}")
    if heads <= 0:
        raise ModelError("the number of heads must be given, and positive")
    require(divides(heads, x.shape[2]), f"{x.shape[2]} values cannot form {heads} heads")
    return permute(reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)), (0, 2, 1, 3))


def join_heads(x: Tensor) -> Tensor:
    batch, heads, length, depth = x.shape
    return reshape(permute(x, (0, 2, 1, 3)), (batch, length, heads * depth))


def extend_cache(past: Tensor | None, new: Tensor, output: int | None) -> Tensor:
    """`new` after `past`; in place if the node's output of that number is kept on the GPU."""
    return new if past is None else concat([past, new], 2, growing=output in current().kept)


def split_projections(
    query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, key_heads: int
) -> list[Tensor]:
    """The heads of each. Without `key` and `value`, `query` holds all three."""
    require((key is None) == (value is None), "key and value go together")
    if key is None or value is None:
        packed = split_heads(query, heads + 2 * key_heads)
        parts = ((0, heads), (heads, key_heads), (heads + key_heads, key_heads))
        return [narrow(packed, 1, *part) for part in parts]
    q = split_heads(query, heads)
    shape = (*query.shape[:2], key_heads * q.shape[3])
    return [q, *(split_heads(conform(x, shape), key_heads) for x in (key, value))]


def default_scale(scale: float | None, depth: Size) -> Real:
    return scale or real("quotient", 1, real("sqrt", depth))


def scale_step(scale: float | None, depth: Size) -> Step:
    return scaled(default_scale(scale, depth))


def window_steps(
    queries: Size, keys: Size, offset: Size | Tensor, left: int, right: int
) -> list[Step]:
    """Hide keys more than `left` before a query's own position or `right` after it; -1 is open."""
    key, query = positions(queries, keys, offset)
    steps = []
    if left >= 0:
        steps.append(masked(apply("greater_equal", key, apply("sub", query, min(left, 2**30)))))
    if right >= 0:
        limit = apply("add", query, min(right, 2**30)) if right else query
        steps.append(masked(apply("less_equal", key, limit)))
    return steps


def per_batch(x: Tensor) -> Tensor:
    """One integer for each batch entry, as int32, shaped to broadcast against scores."""
    return reshape(cast(x, dtypes.INT32), (x.size, 1, 1, 1))


def rotate(x: Tensor, cos: Tensor, sin: Tensor, where: Tensor, *, interleaved: bool) -> Tensor:
    """Turn pairs in each head of `x` by the angles in the rows `where` [batch, positions] names.

    With a third axis, `where` names a row for each pair.
    """
    require_float32(x, cos, sin)
    is_index = where.dtype.kind in ("i32", "u32", "i64")
    require(is_index, f"the positions must be int64 or narrower integers, not {where.dtype}")
    require(cos.rank == sin.rank == 2, "the cosine and sine tables must be matrices")
    fits = all_of(*map(equal, cos.shape, sin.shape), less_equal(2 * cos.shape[1], x.shape[3]))
    if not decide(fits):
        tables = f"tables of {list(cos.shape)} and {list(sin.shape)}"
        raise ModelError(f"{tables} do not suit {list(x.shape)}")
    half = cos.shape[1]
    wide = where.rank < 3 and divides(4, half) == divides(4, x.shape[3]) == 1
    rows = call("i64_to_index", dtypes.INT32, [where]) if where.dtype.kind == "i64" else where
    rows = rows if where.rank == 3 else unsqueeze(rows, where.rank)
    return per_element(
        "attention/rotary.wgsl",
        x.shape,
        x.dtype,
        cost=8,
        order=(0, 2, 1, 3),
        wide=wide,
        x=x,
        cos=once(cos),
        sin=once(sin),
        positions=once(broadcast_to(rows, (x.shape[0], x.shape[2], half))),
        half=u32(half),
        partial=equal(2 * half, x.shape[3]) != 1,
        interleaved=interleaved,
        out_of_range=Fault("a position lies outside the cosine and sine tables"),
    )


def normed(x: Tensor, gain: Tensor, epsilon: float) -> Tensor:
    """The RMS norm of each head."""
    return apply("mul", normalize(x, [x.rank - 1], epsilon, centre=False), gain)


def normed_and_rotated(
    q: Tensor,
    k: Tensor,
    where: Tensor,
    tables: tuple[Tensor | None, Tensor | None] | None,
    norms: tuple[Tensor | None, Tensor | None, float] = (None, None, 0.0),
    *,
    interleaved: bool,
    offset: int = 0,
) -> tuple[Tensor, Tensor]:
    """`norms` are two gains and an epsilon. The values of a head turn from `offset` on."""
    first, second, epsilon = norms
    require((first is None) == (second is None), "the two head norms go together")
    if first and second:
        q, k = normed(q, first, epsilon), normed(k, second, epsilon)
    if tables is None:
        return q, k
    cos, sin = tables
    if cos is None or sin is None:
        raise ModelError("do_rotary needs both tables")
    require(offset >= 0 and less_equal(offset, q.shape[3]), f"a head has no value {offset}")

    def turned(x: Tensor) -> Tensor:
        rest = narrow(x, 3, offset, x.shape[3] - offset)
        return concat(
            [narrow(x, 3, 0, offset), rotate(rest, cos, sin, where, interleaved=interleaved)], 3
        )

    return turned(q), turned(k)
