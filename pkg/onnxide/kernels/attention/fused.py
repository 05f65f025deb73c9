"""Attention that never stores its scores: a running maximum and denominator stand in for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, each, i32, launch, u32, vector, worth_baking
from onnxide.ir.context import options, target
from onnxide.ir.elementwise import apply, call, retype, scalar, where
from onnxide.ir.guards import require
from onnxide.ir.nodes import Elementwise, Tensor, View, literal, unwrap
from onnxide.ir.primitives import Attention, Step, compute
from onnxide.ir.symbolic import (
    Real,
    Size,
    all_of,
    any_of,
    ceil_div,
    clamp,
    divides,
    equal,
    less,
    less_equal,
    maximum,
    minimum,
    select,
)
from onnxide.ir.views import broadcast_to, narrow, permute, reshape, unsqueeze, view
from onnxide.kernels.attention.blocks import Staging, fitting, snuggest
from onnxide.kernels.checks import require_float32
from onnxide.kernels.matmul.product import matmul
from onnxide.kernels.movement.rearrange import concat, iota
from onnxide.kernels.reduce.rows import softmax

_FEW_QUERIES = 2
_SLICE_KEYS = 512
_THREAD_QUERIES = 4
_MOST_STEPS = 8
_MERGED = ("y", "depths", "key_count", "sink", "zeroed", "partial", "slices")


def scaled(factor: Real) -> Step:
    return Step("mul_f32", (None, scalar(factor, dtypes.FLOAT32)))


def biased(bias: Tensor) -> Step:
    return Step("add_f32", (None, bias))


def masked(visible: Tensor, fill: float = float("-inf")) -> Step:
    return Step("where_f32", (None, scalar(fill, dtypes.FLOAT32), visible))


def capped(limit: float) -> list[Step]:
    return [scaled(1 / limit), Step("tanh_f32", (None,)), scaled(limit)]


def _decoding_team() -> int:
    return min(target().threads, target().shared_bytes // 64)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    steps: Sequence[Step],
    *,
    causal: Size | None = None,
    window: int | None = None,
    sink: Tensor | None = None,
    zero_hidden: bool = False,
) -> Tensor:
    """`softmax(steps(q @ k.T)) @ v`, on [batch, heads, positions, depth].

    Several heads of `q` may share one of `k` and `v`. With `causal`, query `i` sees the keys up to
    `i + causal`, and with `window` only that many of them, the last. A query that sees no key
    gives NaN, or zeros with `zero_hidden`. `sink` is one more score for each head, which takes
    part in the softmax and has no value.
    """
    require_float32(q, k, v)
    batch, heads, _, depth = q.shape
    key_heads, keys, value_depth = k.shape[1], k.shape[2], v.shape[3]
    require(equal(depth, k.shape[3]), f"queries have depth {depth}, but keys {k.shape[3]}")
    require(equal(keys, v.shape[2]), f"there are {keys} keys, but {v.shape[2]} values")
    require(divides(key_heads, heads), f"{heads} heads cannot share {key_heads} heads of keys")
    k = broadcast_to(k, (batch, key_heads, keys, depth))
    v = broadcast_to(v, (batch, key_heads, keys, value_depth))
    if obstacle(depth, value_depth, steps) or not options().fuse:
        scored = scores(q, k, steps, causal, window)
        weights = probabilities(scored, sink=sink, zero_hidden=zero_hidden)
        return retype(matmul(weights, share_heads(v, heads)), q.dtype)
    sink, zeroed = sink and broadcast_to(sink, (heads,)), "hidden" if zero_hidden else "none"
    result = compute(Attention(q, k, v, tuple(steps), causal, window, sink, zeroed))
    return permute(result, (0, 2, 1, 3))


def attention_kernel(op: Attention) -> Tensor:
    batch, heads, queries, depth = op.q.shape
    _, key_heads, keys, value_depth = op.v.shape
    assert isinstance(depth, int) and isinstance(value_depth, int)
    y, whole = Output(op.shape, op.dtype), (batch, heads, queries, keys)
    params: dict[str, Any] = {
        "q": vector(_moved_first(op.q), _lanes(depth), reread=False),
        "k": vector(_moved_first(op.k), _lanes(depth)),
        "v": vector(_moved_first(op.v), _lanes(value_depth)),
        "y": y.target(lanes=_lanes(value_depth)),
        "depths": (depth, value_depth),
        "sharing": u32(heads // key_heads),
        "steps": [(name, [x and broadcast_to(x, whole) for x in own]) for name, own in op.steps],
        "causal": None if op.causal is None else i32(op.causal),
        "window": None if op.causal is None or op.window is None else i32(min(op.window, 2**30)),
        "key_count": u32(keys),
        "sink": op.sink,
        "zeroed": op.zeroed,
    }
    seen = minimum(keys, op.window + queries) if params["window"] and op.window else keys
    work = 2 * batch * heads * queries * seen * (depth + value_depth)
    if target().tuning.attention_tiles:
        return launch(y, *_passes(params, batch * heads, queries, seen, work))
    return launch(y, *_by_thread(params, batch * heads, queries, work))


def _moved_first(x: Tensor) -> Tensor:
    """`x`, with its movement under its scale: each exporter's transposes then cancel out."""
    if not isinstance(x, View) or not isinstance(work := x.base, Elementwise) or work.cost > 1:
        return x
    if not all(isinstance(unwrap(each), View) for each in work.operands):
        return x  # It follows a kernel, which will do the work as it writes.
    operands = [view(each, x.shape, x.strides, x.offset) for each in work.operands]
    return Elementwise(work.function, work.dtype, tuple(operands), work.cost)


def _passes(
    params: dict[str, Any], heads: Size, queries: Size, keys: Size, work: Size
) -> list[Pass]:
    """`heads` counts those of the whole batch.

    Where the queries alone leave the GPU idle, the keys are split, and a last pass merges.
    """
    depth, value_depth = params["depths"]
    tuning = target().tuning
    tile = snuggest(fitting(tuning.attention_blocks, depth, value_depth), queries, keys)
    large = snuggest(
        [*fitting(tuning.large_attention_blocks, depth, value_depth), tile], queries, keys
    )
    rows, quads, bake = heads * queries, -(-value_depth // 4), worth_baking(work)
    few = less_equal(queries, _FEW_QUERIES)
    tall = all_of(less(32, queries), less_equal(tuning.many_scores, rows * keys))
    wanted = tuning.attention_groups // maximum(heads * ceil_div(queries, large.queries), 1)
    slices = select(
        few,
        clamp(ceil_div(keys, _SLICE_KEYS) * less(rows, 256), 1, 32),
        clamp(minimum(wanted, keys // 160) * tall, 1, 8),
    )
    split = less(1, slices)
    # Each slice leaves its weighted values, then its maximum and its denominator.
    partial = Output((rows * split, slices, 4 * quads + 4), dtypes.FLOAT32, fuse=False)
    whole = params | {"partial": None, "slices": u32(1)}
    sliced = params | {"partial": partial.target(lanes=4), "slices": u32(slices)}
    sliced = whole if split == 0 else sliced

    def tiled(tile: Staging, own: dict[str, Any], count: Size, when: Size) -> Pass:
        groups, threads = heads * ceil_div(queries, tile.queries) * count, tile.across * tile.down
        return Pass(
            "attention/attention.wgsl", groups, threads, own | {"tile": tile}, when, bake, work
        )

    team = _decoding_team()
    # In decoding the merge is chosen even with no work, so that a growing cache compiles nothing.
    finishing = {name: sliced[name] for name in _MERGED}
    merge = each(
        "attention/attention_merge.wgsl", rows * quads * split, any_of(few, split), **finishing
    )
    return [
        tiled(large, sliced, slices, tall),
        tiled(tile, whole, 1, all_of(1 - few, 1 - tall)),
        Pass("attention/attention_decode.wgsl", rows * slices, team, sliced, few, bake, work),
        merge._replace(bake=bake),
    ]


def _by_thread(params: dict[str, Any], heads: Size, queries: Size, work: Size) -> list[Pass]:
    """Each thread takes a few queries alone, with no workgroup memory and no barrier."""
    threads = min(target().tuning.block_threads, target().threads)

    def blocks(size: int, when: Size) -> Pass:
        count = heads * ceil_div(queries, size)
        own = params | {"block": size, "count": u32(count)}
        groups = ceil_div(count, threads)
        return Pass(
            "attention/attention_software.wgsl",
            groups,
            threads,
            own,
            when,
            worth_baking(work),
            work,
        )

    many = less(16 * _THREAD_QUERIES, queries)
    return [blocks(_THREAD_QUERIES, many), blocks(1, 1 - many)]


def obstacle(depth: Size, value_depth: Size, steps: Sequence[Step]) -> str | None:
    """Why no kernel can do attention on such heads, if none can."""
    if not isinstance(depth, int) or not isinstance(value_depth, int):
        return "the size of its heads is free"
    suits = 0 < min(depth, value_depth) <= max(depth, value_depth) <= 4 * min(128, _decoding_team())
    if not suits or not fitting(target().tuning.attention_blocks, depth, value_depth):
        return f"no tile suits heads of {depth} and {value_depth} on this device"
    return "its scores go through too many steps" if len(steps) > _MOST_STEPS else None


def _lanes(depth: int) -> int:
    return 1 if depth % 4 else 4


def share_heads(x: Tensor, heads: Size) -> Tensor:
    """Keys or values, each head repeated for the queries that share it."""
    batch, own, *rest = x.shape
    return reshape(
        broadcast_to(unsqueeze(x, 2), (batch, own, heads // own, *rest)), (batch, heads, *rest)
    )


def scores(
    q: Tensor,
    k: Tensor,
    steps: Sequence[Step],
    causal: Size | None = None,
    window: int | None = None,
) -> Tensor:
    """The scores as a tensor, for operators that must output them."""
    result = retype(matmul(q, permute(share_heads(k, q.shape[1]), (0, 1, 3, 2))), dtypes.FLOAT32)
    if causal is not None:
        key, query = positions(q.shape[2], k.shape[2], causal)
        steps = [*steps, masked(apply("less_equal", key, query))]
        if window is not None:
            steps.append(masked(apply("less", apply("sub", query, key), min(window, 2**30))))
    for step in steps:
        operands = [broadcast_to(x, result.shape) if x else result for x in step.operands]
        result = call(step.function, dtypes.FLOAT32, operands)
    return result


def probabilities(scored: Tensor, *, sink: Tensor | None = None, zero_hidden: bool) -> Tensor:
    keys = scored.shape[3]
    if sink is not None:
        column = reshape(retype(sink, dtypes.FLOAT32), (sink.size, 1, 1))
        scored = concat([scored, broadcast_to(column, (*scored.shape[:3], 1))], 3)
    weights = narrow(softmax(scored, -1), 3, 0, keys)
    return where(apply("is_nan", weights), 0.0, weights) if zero_hidden else weights


def positions(queries: Size, keys: Size, offset: Size | Tensor) -> tuple[Tensor, Tensor]:
    """The position of each key, and that of each query among the keys, ready to be compared."""
    start = offset if isinstance(offset, Tensor) else literal(offset, dtypes.INT32)
    return iota(keys, dtypes.INT32), apply("add", unsqueeze(iota(queries, dtypes.INT32), 1), start)
