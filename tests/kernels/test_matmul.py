"""Matrix products: every tile, both forms of Split-K, and what fuses into them."""

import numpy as np
import pytest

import onnxide
from onnxide.ir.tuning import Tuning
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array


def operands(a, b, dtype=np.float32):
    return {"a": random_array(a, dtype), "b": random_array(b, dtype, seed=1)}


async def with_tile(model, feeds, tile):
    """Only large products reach the large tiles by themselves, which is too slow to test."""
    from onnxide.ir.tuning import Tile

    debug = {"tuning": {"product_tiles": ((Tile(*tile), 0),)}}
    async with await onnxide.load(model, cpu_fallback=False, _debug=debug) as session:
        return await session.run(feeds)


@pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
@pytest.mark.parametrize("tile", [tuple(tile) for tile, _ in Tuning().product_tiles])
def test_each_tile_with_ragged_edges(gpu, tile):
    feeds = operands((131, 140), (140, 132))
    model = make_model(node("MatMul", "a b"), feeds)
    assert_close(gpu.call(with_tile, model, feeds, tile), oracle(model, feeds), atol=1e-4)


@pytest.mark.parametrize("rows", [1, 21])
@pytest.mark.parametrize(("flip_a", "flip_b"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_gemm_in_every_orientation(gpu, rows, flip_a, flip_b):
    k, n = (72, 36) if flip_a == flip_b else (71, 35)
    feeds = operands((rows, k)[:: -1 if flip_a else 1], (k, n)[:: -1 if flip_b else 1])
    gemm = node("Gemm", "a b c", transA=flip_a, transB=flip_b, alpha=0.5, beta=2.0)
    check(gpu, gemm, feeds | {"c": random_array((n,))}, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_wrap_exactly(gpu, dtype):
    feeds = operands((2, 9, 21), (21, 7), dtype)
    y = gpu.run(make_model(node("MatMul", "a b"), feeds), feeds)["y"]
    assert_close(y, feeds["a"] @ feeds["b"])


async def three_runs(model, feeds, split_k):
    async with await onnxide.load(model, cpu_fallback=False, split_k=split_k) as session:
        results = [(await session.run(feeds))["y"] for _ in range(2)]
        before = session.device._counters()["dispatches"]
        results.append((await session.run(feeds))["y"])
        return results, session.device._counters()["dispatches"] - before, session.shaders()


DEEP = {
    "MatMul": ([node("MatMul", "a b", "p")], (6, 3000), (3000, 12)),
    "MatMul of a row": ([node("MatMul", "a b", "p")], (1, 3000), (3000, 12)),
    "Gemm": ([node("Gemm", "a b", "p", transB=1)], (6, 3000), (12, 3000)),
    "Conv": ([node("Conv", "a b", "p")], (1, 320, 4, 4), (12, 320, 3, 3)),
}


@pytest.mark.parametrize("name", DEEP)
def test_split_k_takes_two_passes_with_the_epilogue_in_the_second(gpu, name):
    nodes, *shapes = DEEP[name]
    feeds = operands(*shapes)
    model = make_model([*nodes, node("Relu", "p")], feeds)
    results, dispatches, shaders = gpu.call(three_runs, model, feeds, "two-pass")
    assert_close(results[0], oracle(model, feeds)["y"], atol=1e-3)
    assert {result.tobytes() for result in results} == {results[0].tobytes()}
    assert dispatches == 2 + (name == "Conv")  # The input goes channels-last first.
    assert "read_sums" in shaders[-1]
    assert "relu_f32" in shaders[-1]


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, np.float32) for name in DEEP), ("MatMul", np.float16)]
)
def test_atomic_split_k(gpu, name, dtype):
    nodes, *shapes = DEEP[name]
    feeds = operands(*shapes, dtype)
    model = make_model([*nodes, node("Identity", "p")], feeds)
    results, _, shaders = gpu.call(three_runs, model, feeds, "atomic")
    assert any("atomicCompareExchangeWeak" in shader for shader in shaders)
    for result in results:
        # Each of eleven slices rounds a float16 sum of up to 256, where a step is 1/8.
        assert_close(result, oracle(model, feeds)["y"], atol=1e-3 if dtype == np.float32 else 0.7)


async def on_default_device(model, feeds):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        return (
            await session.run(feeds),
            session.shaders(),
            session.device.info.get("subgroupMatrix"),
        )


@pytest.mark.parametrize("flipped", [0, 1])
def test_float16_uses_matrix_units_where_there_are_any(gpu, flipped):
    m, k, n = 892, 44, 900
    feeds = operands((k, m) if flipped else (m, k), (n, k) if flipped else (k, n), np.float16)
    model = make_model(node("Gemm", "a b", transA=flipped, transB=flipped), feeds)
    actual, (shader,), fragment = gpu.call(on_default_device, model, feeds)
    assert_close(actual, oracle(model, feeds))
    assert ("subgroupMatrixLoad" in shader) == bool(fragment)


def test_sibling_projections_become_one_product(gpu):
    feeds = {"x": random_array((2, 5, 96))}
    weights = {f"w{i}": random_array((96, 48 + 4 * i), seed=i) for i in range(3)}
    nodes = [node("MatMul", f"x w{i}", f"p{i}") for i in range(3)] + [node("Add", "p1 bias")]
    model = make_model(nodes, feeds, weights | {"bias": random_array((52,))})
    actual, shaders, _ = gpu.call(on_default_device, model, feeds)
    assert_close(actual, oracle(model, feeds), atol=1e-4)
    assert sum("fn a_quad" in shader for shader in shaders) == 1
