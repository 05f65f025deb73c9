"""Fused attention: spelled out in nodes, and as onnxruntime's own operators."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array

MS = {"domain": "com.microsoft"}


def arrays(**shapes):
    return {name: random_array(shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}


async def kernels_of(model, feeds, **options):
    async with await onnxide.load(model, cpu_fallback=False, **options) as session:
        return await session.run(feeds), len(session.shaders())


SPELLED = [
    node("Transpose", "k", "kt", perm=[0, 1, 3, 2]),
    node("MatMul", "q kt", "product"),
    node("Mul", "product scale", "scaled"),
    node("Where", "visible scaled hidden", "scores"),
    node("Softmax", "scores", "raw"),
    node("IsNaN", "raw", "empty"),
    node("Where", "empty zero raw", "weights"),
    node("MatMul", "weights v"),
]
SCALARS = {"scale": np.float32(0.2), "hidden": np.float32(-np.inf), "zero": np.float32(0)}


@pytest.mark.parametrize(
    ("queries", "keys", "depth", "value_depth", "shaders"),
    [
        (37, 70, 64, 64, 1),
        (19, 270, 6, 10, 1),
        (5, 7, 6, 10, 1),
        (2, 9, 6, 10, 1),
        (1, 1300, 32, 32, 2),
    ],
)
def test_spelled_out_attention_never_stores_scores(
    gpu, kernels, queries, keys, depth, value_depth, shaders
):
    feeds = arrays(q=(2, 3, queries, depth), k=(2, 3, keys, depth), v=(2, 3, keys, value_depth))
    feeds["visible"] = random_array((2, 1, queries, keys), bool)
    feeds["visible"][1, 0, 0] = False
    model = make_model(SPELLED, feeds, SCALARS)
    actual, count = gpu.call(kernels_of, model, feeds)
    assert_close(actual, oracle(model, feeds))
    assert count == (shaders if kernels == "gpu" else 1)


async def with_tall_tiles(model, feeds):
    """Only long sequences reach them by themselves, which is too slow to test."""
    return await kernels_of(model, feeds, _debug={"tuning": {"many_scores": 0}})


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
def test_many_queries_with_their_keys_split(gpu):
    """Under the causal mask, the first queries have fewer blocks of keys than there are slices."""
    feeds = arrays(q=(2, 2, 70, 8), k=(2, 1, 500, 8), v=(2, 1, 500, 36))
    for causal in (0, 1):
        model = make_model(node("Attention", "q k v", is_causal=causal), feeds)
        actual, count = gpu.call(with_tall_tiles, model, feeds)
        assert_close(actual, oracle(model, feeds))
        assert count == 2


def test_keys_as_torch_transposes_them_are_read_four_at_a_time(gpu, kernels):
    async def with_shader(model, feeds):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            return await session.run(feeds), session.shaders()

    feeds = arrays(q=(2, 3, 5, 8), kv=(2, 7, 6, 8))
    shapes = {"merged": np.array([6, 7, 8]), "apart": np.array([2, 3, 8, 7])}
    nodes = [
        node("Transpose", "kv", "heads", perm=[0, 2, 1, 3]),
        node("Split", "heads", "k v", axis=1, num_outputs=2),
        node("Reshape", "k merged", "stack"),
        node("Transpose", "stack", "turned", perm=[0, 2, 1]),
        node("Reshape", "turned apart", "unscaled"),
        node("Mul", "unscaled scale", "kt"),
        SPELLED[1],
        node("Softmax", "product", "weights"),
        SPELLED[-1],
    ]
    model = make_model(nodes, feeds, shapes | {"scale": SCALARS["scale"]})
    actual, (shader,) = gpu.call(with_shader, model, feeds)
    assert_close(actual, oracle(model, feeds))
    assert "load4_" in shader and "load_" not in shader


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize(("depth", "value_depth"), [(44, 40), (96, 96)])
def test_heads_that_are_staged_in_parts(gpu, depth, value_depth):
    feeds = arrays(q=(1, 1, 70, depth), k=(1, 1, 90, depth), v=(1, 1, 90, value_depth))
    model = make_model(node("Attention", "q k v"), feeds)
    assert_close(gpu.call(with_tall_tiles, model, feeds)[0], oracle(model, feeds))


def test_a_nan_key_reaches_the_result(gpu):
    feeds = arrays(q=(1, 2, 5, 8), k=(1, 2, 7, 8), v=(1, 2, 7, 8))
    feeds["k"][0, 1, 3, 2] = np.nan
    nodes = [*SPELLED[:2], node("Softmax", "product", "weights"), SPELLED[-1]]
    y = gpu.run(make_model(nodes, feeds), feeds)["y"]
    assert np.isnan(y[0, 1]).all()
    assert np.isfinite(y[0, 0]).all()


def grouped(length, past, lengths, capacity=None, **attributes):
    batch = len(lengths)
    cache = (batch, 2, capacity or past, 16)
    feeds = arrays(
        qkv=(batch, length, 128), pk=cache, pv=cache, cos=(40, 8), sin=(40, 8), sink=(4,)
    )
    feeds |= {
        "lengths": np.array(lengths, np.int32) - 1,
        "total": np.array(past + length, np.int32),
    }
    inputs = ["qkv", "", "", "pk", "pv", "lengths", "total", "cos", "sin"]
    inputs += ["", "", "sink"] if attributes.pop("sink", False) else []
    attention = node(
        "GroupQueryAttention",
        inputs,
        "y k v",
        num_heads=4,
        kv_num_heads=2,
        do_rotary=1,
        **attributes,
        **MS,
    )
    return attention, feeds


@pytest.mark.parametrize(
    "case",
    [
        grouped(5, 0, [5, 5]),
        grouped(1, 6, [7, 4], rotary_interleaved=1),
        grouped(3, 6, [9], local_window_size=4, softcap=2.0),
        grouped(1, 6, [7], sink=True),
    ],
    ids=["prompt", "ragged batch", "window and cap", "sink"],
)
def test_group_query_attention(gpu, case):
    check(gpu, *case)


def test_an_empty_cache_may_leave_its_depth_at_zero(gpu):
    attention, feeds = grouped(5, 0, [5])
    expected = oracle(make_model(attention, feeds), feeds)
    feeds |= {name: feeds[name][..., :0] for name in ("pk", "pv")}
    assert_close(gpu.run(make_model(attention, feeds, free=True), feeds), expected)


@pytest.mark.parametrize("mask", [None, np.array([7, 4], np.int32), np.tri(2, 7, 4, np.int32)])
def test_multi_head_attention(gpu, mask):
    feeds = arrays(q=(2, 4, 24), k=(2, 4, 24), v=(2, 4, 24), bias=(72,), extra=(1, 3, 4, 7))
    feeds |= arrays(pk=(2, 3, 3, 8), pv=(2, 3, 3, 8)) | ({} if mask is None else {"mask": mask})
    inputs = ["q", "k", "v", "bias", "" if mask is None else "mask", "extra", "pk", "pv"]
    check(
        gpu,
        node(
            "MultiHeadAttention",
            inputs,
            "y k2 v2",
            num_heads=3,
            unidirectional=int(mask is None),
            **MS,
        ),
        feeds,
    )


@pytest.mark.parametrize("mask", [np.array([6, 4, 1, 0], np.int32), np.tri(2, 6, 3, np.int32)])
def test_attention_with_its_own_projection(gpu, mask):
    feeds = arrays(x=(2, 4, 12), w=(12, 72), bias=(72,), past=(2, 2, 3, 2, 8)) | {"mask": mask}
    attention = node(
        "Attention", "x w bias mask past", "y present", num_heads=3, unidirectional=1, **MS
    )
    check(gpu, attention, feeds, atol=1e-4)


@pytest.mark.parametrize("positions", [np.array([3]), np.array([[0, 4, 2], [9, 1, 1]])])
def test_rotary_embedding(gpu, positions):
    feeds = arrays(x=(2, 3, 32), cos=(10, 4), sin=(10, 4)) | {"at": positions}
    check(gpu, node("RotaryEmbedding", "x at cos sin", interleaved=positions.ndim - 1, **MS), feeds)
