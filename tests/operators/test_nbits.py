"""MatMulNBits and GatherBlockQuantized against onnxruntime."""

import ml_dtypes
import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array


def product(k, n, bits=4, block=32, zeros=None, g_idx=False, bias=False, dtype=np.float32):
    blocks = -(-k // block)
    constants = {
        "b": random_array((n, blocks, block * bits // 8), np.uint8, 1),
        "scales": (random_array((n, blocks), seed=2) / 2**bits / 4).astype(dtype),
    }
    if zeros == "packed":
        constants["zeros"] = random_array((n, -(-blocks * bits // 8)), np.uint8, 3)
    if zeros == "float":
        constants["zeros"] = random_array((n, blocks), dtype, 3) + 2 ** (bits - 1)
    if g_idx:
        constants["g_idx"] = np.random.default_rng(4).permutation(k).astype(np.int32) // block
    if bias:
        constants["bias"] = random_array((n,), dtype, 5)
    inputs = [name * (name in constants) for name in ("b", "scales", "zeros", "g_idx", "bias")]
    sizes = {"K": k, "N": n, "bits": bits, "block_size": block}
    return node("MatMulNBits", ["a", *inputs], domain="com.microsoft", **sizes), constants


@pytest.mark.parametrize(
    ("rows", "k", "n", "form"),
    [
        (1, 576, 64, {}),
        (1, 4160, 12, {"zeros": "packed", "bias": True}),
        (3, 100, 7, {"zeros": "packed", "block": 16}),
        (2, 200, 9, {"zeros": "float", "block": 128}),
        (1, 96, 20, {"bits": 8, "zeros": "packed"}),
        (2, 320, 8, {"bits": 2, "block": 64, "zeros": "packed"}),
        (1, 80, 8, {"bits": 2, "block": 16}),
        (5, 77, 35, {"zeros": "packed", "bias": True}),
        (5, 70, 6, {"bits": 2, "zeros": "packed"}),
        (5, 70, 6, {"bits": 8, "block": 16}),
        (3, 96, 10, {"g_idx": True}),
        (0, 64, 8, {}),
    ],
    ids=str,
)
def test_matmul_nbits(gpu, kernels, rows, k, n, form):
    step, constants = product(k, n, **form)
    check(gpu, step, {"a": random_array((1, rows, k))}, constants, atol=1e-4)


def test_g_idx_picks_zero_points_too(gpu):
    """onnxruntime leaves out packed zero points when there is a `g_idx`."""
    step, constants = product(128, 10, zeros="packed", g_idx=True)
    codes, zeros = (
        np.stack([constants[name] & 15, constants[name] >> 4], -1).reshape(10, -1).astype("f4")
        for name in ("b", "zeros")
    )
    blocks, feeds = constants["g_idx"], {"a": random_array((3, 128))}
    weights = (codes - zeros[:, blocks]) * constants["scales"][:, blocks]
    assert_close(gpu.run(make_model(step, feeds, constants), feeds)["y"], feeds["a"] @ weights.T)


def test_matmul_nbits_in_float16(gpu):
    step, constants = product(64, 24, zeros="packed", bias=True, dtype=np.float16)
    check(gpu, step, {"a": random_array((2, 64), np.float16)}, constants, atol=4e-3)


async def run_each(model, all_feeds):
    import onnxide

    session = await onnxide.load(model, cpu_fallback=False)
    results = []
    for feeds in all_feeds:
        outputs = await session.run(feeds)
        kernels = [each.kernel for each in (await session.profile(feeds)).dispatches]
        results.append((dict(outputs), kernels))
    return results, session._traces


def test_one_trace_serves_a_token_and_a_prompt_in_one_dispatch_each(gpu, kernels):
    step, constants = product(520, 512, zeros="packed", bias=True)
    feeds = [{"a": random_array((rows, 520))} for rows in (81, 1)]
    model = make_model([step, node("Relu", "y", "z")], feeds[0], constants, free={"a": ["m", 520]})
    results, traces = gpu.call(run_each, model.SerializeToString(), feeds)
    for (outputs, _), each in zip(results, feeds):
        assert_close(outputs, oracle(model, each), atol=1e-4)
    general = "nbits_matmul" if kernels == "gpu" else "product_software"
    assert [names for _, names in results] == [[general], ["nbits_matvec"]]
    assert traces == 1


def test_weights_of_the_wrong_size_are_refused(gpu):
    step, constants = product(64, 8)
    constants["scales"] = constants["scales"][:, :1]
    feeds = {"a": random_array((1, 64))}
    with pytest.raises(onnxide.Error, match="scales must have 16 elements"):
        gpu.run(make_model(step, feeds, constants), feeds)


@pytest.mark.parametrize(("bits", "zeros"), [(4, False), (4, True), (8, True), (2, False)])
def test_gather_from_packed_bytes(gpu, bits, zeros):
    constants = {
        "data": random_array((700, 48 * bits // 8), np.uint8),
        "scales": random_array((700, 3), seed=1),
    }
    if zeros:
        constants["zeros"] = random_array((700, -(-3 * bits // 8)), np.uint8, 2)
    inputs = "data indices scales" + " zeros" * zeros
    step = node("GatherBlockQuantized", inputs, domain="com.microsoft", bits=bits, block_size=16)
    check(gpu, step, {"indices": np.array([[699, 0, -3], [5, 5, 1]])}, constants)


@pytest.mark.parametrize(("dtype", "axis"), [(ml_dtypes.int4, 0), (ml_dtypes.uint4, 2)])
def test_gather_from_four_bit_integers(gpu, dtype, axis):
    shape = [35, 3, 21]
    blocked = [-(-n // 16) if i == axis else n for i, n in enumerate(shape)]
    constants = {
        "data": random_array(shape, np.int8).astype(dtype),
        "scales": random_array(blocked, np.float16, 1),
        "zeros": random_array(blocked, np.int8, 2).astype(dtype),
    }
    axes = {"gather_axis": 1, "quantize_axis": axis, "block_size": 16}
    step = node("GatherBlockQuantized", "data i scales zeros", domain="com.microsoft", **axes)
    check(gpu, step, {"i": np.array([2, 0], np.int32)}, constants)
