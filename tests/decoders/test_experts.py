"""MoE and QMoE. Where the oracle lacks a form, it gets the same weights in another."""

import ml_dtypes
import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array

MS = {"domain": "com.microsoft"}
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
QUANTISED = [
    "x",
    "router",
    "w1",
    "s1",
    "b1",
    "w2",
    "s2",
    "b2",
    "w3",
    "s3",
    "b3",
    "z1",
    "z2",
    "z3",
    "shares",
    "g1",
    "g2",
]


def tokens(count, hidden=32, experts=4, dtype=np.float32):
    return {
        "x": random_array((count, hidden), dtype),
        "router": random_array((count, experts), dtype, 1),
    }


def plain(hidden=32, inner=32, experts=4, gated=True, dtype=np.float32):
    rows = inner * (1 + gated)
    shapes = {"w1": (rows, hidden), "b1": (rows,), "w2": (hidden, inner), "b2": (hidden,)}
    return {
        name: (random_array((experts, *shape), seed=i) / shape[-1] ** 0.5).astype(dtype)
        for i, (name, shape) in enumerate(shapes.items())
    }


def moe(weights, **how):
    inputs = [name if name in weights else "" for name in ("w1", "b1", "w2", "b2", "w3", "b3")]
    return node("MoE", ["x", "router", *inputs], **how, **MS)


def qmoe(names, **how):
    return node("QMoE", [name if name in names else "" for name in QUANTISED], **how, **MS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "hidden", "inner", "dtype", "how"),
    [
        (1, 32, 16, np.float16, {"activation_type": "gelu", "k": 3}),
        (9, 10, 7, np.float32, {"activation_type": "relu", "k": 2}),
        (40, 36, 70, np.float32, {**SWIGLU, "k": 2, "swiglu_limit": 1.0, "activation_beta": 1.0}),
        (190, 20, 8, np.float32, {"activation_type": "silu", "normalize_routing_weights": 1}),
    ],
    ids=["by row", "low tiles", "middle tiles", "high tiles"],
)
def test_plain_experts(gpu, kernels, count, hidden, inner, dtype, how):
    weights, feeds = (
        plain(hidden, inner, 4, "swiglu_fusion" in how, dtype),
        tokens(count, hidden, 4, dtype),
    )
    feeds["router"][:, 1] -= 100  # One expert gets no token, and another most.
    feeds["router"][:, 2] += 1
    check(gpu, moe(weights, **how), feeds, weights, atol=3e-3 if dtype == np.float16 else None)


@pytest.mark.slow
def test_the_later_of_equal_experts_wins_among_more_than_a_workgroup_has_threads(gpu):
    weights, feeds = plain(4, 4, 300, gated=False), tokens(3, 4, 300)
    feeds = {"x": feeds["x"][None], "router": feeds["router"].round()}
    check(gpu, moe(weights, k=5), feeds, weights)


def packed(bits, block, zeros, hidden=64, inner=32, dtype=np.float32):
    weights = {}
    for i, (n, k) in enumerate([(2 * inner, hidden), (hidden, inner)], 1):
        blocks = (k // block,) if block else ()
        weights[f"w{i}"] = random_array((4, n, k * bits // 8), np.uint8, i)
        weights[f"s{i}"] = (abs(random_array((4, n, *blocks), seed=i)) / 2**bits / 2).astype(dtype)
        weights[f"b{i}"] = random_array((4, n), dtype, i)
        if zeros:
            shape = (4, n, -(-blocks[0] * bits // 8)) if block else (4, n * bits // 8)
            weights[f"z{i}"] = random_array(shape, np.uint8, i)
    return weights, {
        "expert_weight_bits": bits,
        **SWIGLU,
        **({"block_size": block} if block else {}),
    }


@pytest.mark.slow
@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize(
    ("count", "bits", "block", "zeros", "dtype"),
    [
        (2, 4, 32, True, np.float16),
        (21, 4, 16, True, np.float32),
        (2, 8, 0, True, np.float32),
        (21, 2, 32, False, np.float32),
        (2, 4, 0, True, np.float32),
    ],
)
def test_quantised_experts(gpu, kernels, count, bits, block, zeros, dtype):
    weights, how = packed(bits, block, zeros, dtype=dtype)
    feeds = tokens(count, 64, 4, dtype)
    mixture = qmoe({*feeds, *weights}, k=2, **how)
    check(gpu, mixture, feeds, weights, atol=5e-3 if dtype == np.float16 else 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("normalised", [0, 1])
def test_experts_chosen_by_one_score_and_mixed_by_another(gpu, normalised):
    (weights, how), feeds = packed(4, 32, False), tokens(3, 64)
    feeds["shares"] = abs(random_array((3, 4), seed=5))
    mixture = qmoe({*feeds, *weights}, k=2, normalize_routing_weights=normalised, **how)
    check(gpu, mixture, feeds, weights, atol=1e-4)


def as_interleaved(gpu, mixture, weights, same, feeds):
    how = {"k": 2, "normalize_routing_weights": 1, **SWIGLU}
    expected = oracle(make_model(moe(same, **how), feeds, same), feeds)
    assert_close(gpu.run(make_model(mixture, feeds, weights, opset=24), feeds), expected, atol=1e-4)


@pytest.mark.parametrize("form", ["halves", "third layer", "silu times a third layer"])
def test_gates_that_lie_apart_from_their_values(gpu, form):
    same, how = plain(), {"activation_type": "swiglu", "swiglu_fusion": 2 * (form == "halves")}
    parts = {name: (same[name][:, ::2], same[name][:, 1::2]) for name in ("w1", "b1")}
    if form == "halves":
        weights = same | {name: np.concatenate(pair, 1) for name, pair in parts.items()}
    else:
        weights = same | dict(zip(("w1", "w3", "b1", "b3"), (*parts["w1"], *parts["b1"])))
        how["activation_type"] = "silu" if "silu" in form else "swiglu"
    mixture = moe(weights, k=2, normalize_routing_weights=1, **how)
    as_interleaved(gpu, mixture, weights, same, tokens(3))


def bit_stream(codes, bits):
    fields = np.unpackbits(codes.astype(np.uint8)[..., None], -1, bits, "little")
    return np.packbits(fields.reshape(*codes.shape[:-1], -1), -1, "little")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["int", "fp4", "nvfp4", "fp8"])
def test_other_codes(gpu, kind):
    rng, weights, same = np.random.default_rng(0), {}, {}
    for i, n in ((1, 64), (2, 32)):
        codes, overall = rng.integers(0, 16, (4, n, 32), np.uint8), rng.random(4, np.float32) / 8
        if kind == "int":
            scales = rng.random((4, n, 1), np.float32) / 8
            weights[f"w{i}"], values = bit_stream(codes, 3), (codes % 8 - 4.0) * scales
        elif kind == "fp8":
            scales = rng.random((4, -(-n // 24), 2), np.float32) / 8
            weights[f"w{i}"] = (codes / 4 - 2).astype(ml_dtypes.float8_e4m3fn)
            values = (codes / 4 - 2) * scales.repeat(24, 1).repeat(24, 2)[:, :n, :32]
        else:
            block = 32 if kind == "fp4" else 16
            held = ml_dtypes.float8_e8m0fnu if kind == "fp4" else ml_dtypes.float8_e4m3fn
            scales = (2.0 ** rng.integers(-2, 1, (4, n, 32 // block))).astype(held)
            weights |= {f"w{i}": bit_stream(codes.transpose(0, 2, 1), 4), f"g{i}": overall}
            values = codes.view(ml_dtypes.float4_e2m1fn).astype("f4") * overall[:, None, None]
            values = values * scales.astype("f4").repeat(block, 2)
        weights[f"s{i}"], same[f"w{i}"] = scales, values.astype(np.float32)
    how = {"int": {"expert_weight_bits": 3, "block_size": 32}, "fp8": {"block_size": 24}}.get(
        kind, {}
    )
    mixture = qmoe({"x", "router", *weights}, k=2, quant_type=kind, **SWIGLU, **how)
    as_interleaved(gpu, mixture, weights, same, tokens(3))


async def costs(model, runs):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        results = [await session.run(feeds) for feeds in runs]
        return results, session._traces


@pytest.mark.slow
@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
def test_one_trace_serves_any_tokens_and_any_choice(gpu, kernels):
    """A readback would end a segment, and so take a second trace."""
    weights, how = packed(4, 32, False)
    runs = [tokens(count, 64) for count in (10, 1, 0)]
    free = {"x": ["tokens", 64], "router": ["tokens", 4]}
    model = make_model(qmoe({*free, *weights}, k=2, **how), runs[0], weights, free=free)
    results, traces = gpu.call(costs, model, runs)
    assert_close(results[:2], [oracle(model, feeds) for feeds in runs[:2]], atol=1e-4)
    assert (results[2]["y"].shape, traces) == ((0, 64), 1)


async def with_shaders(model, feeds):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        return await session.run(feeds), "".join(session.shaders())


@pytest.mark.parametrize(
    ("product", "x"),
    [("picked x", (2, 5, 12, 1)), ("x picked", (2, 1, 3, 10)), ("x turned", (5, 1, 12))],
)
def test_a_product_reads_gathered_experts_where_they_lie(gpu, product, x):
    nodes = [
        node("Gather", "w at", "picked"),
        node("Transpose", "picked", "turned", perm=[0, 1, 3, 2]),
        node("MatMul", product),
    ]
    feeds = {"x": random_array(x), "at": np.array([[0, 3, -1, 2, 2], [1, 1, -4, 0, 3]])}
    model = make_model(nodes, feeds, {"w": random_array((4, 10, 12))}, outputs=["y"])
    actual, shaders = gpu.call(with_shaders, model, feeds)
    assert_close(actual, oracle(model, feeds))
    assert "let expert" in shaders
    with pytest.raises(onnxide.InputError, match="out of range"):
        gpu.run(model, feeds | {"at": feeds["at"] + 1})


@pytest.mark.slow
def test_routing_by_groups(gpu):
    feeds = {"logits": random_array((2, 3, 12)), "bias": random_array(12, seed=1) / 4}
    feeds["logits"][0, 0], feeds["bias"][6:] = 0, 0.5
    check(gpu, node("MoEGroupRouter", "logits bias", top_k=3, n_group=4, topk_group=2, **MS), feeds)
