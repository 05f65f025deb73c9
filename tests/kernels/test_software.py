"""The blocks that software adapters take once sizes are free or large."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, make_model, node, oracle, random_array

pytestmark = pytest.mark.parametrize("kernels", ["software"], indirect=True)


async def run_each(model, all_feeds):
    async with await onnxide.load(model, cpu_fallback=False) as session:
        return [(await session.run(feeds), session.shaders()) for feeds in all_feeds]


def check_each(gpu, model, all_feeds):
    results = gpu.call(run_each, model, all_feeds)
    for feeds, (outputs, shaders) in zip(all_feeds, results):
        assert_close(outputs, oracle(model, feeds), atol=1e-4)
        assert not any("var<workgroup>" in shader for shader in shaders)
    return {tuple(shaders) for _, shaders in results}


@pytest.mark.parametrize(("flip_a", "flip_b"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_products_with_ragged_edges(gpu, flip_a, flip_b):
    k, n = (24, 36) if flip_a == flip_b else (23, 35)
    order = slice(None, None, -1 if flip_a else 1)
    all_feeds = [{"a": random_array((rows, k)[order])} for rows in (21, 2, 12)]
    weights = {"b": random_array((n, k) if flip_b else (k, n), seed=1)}
    gemm = node("Gemm", "a b", transA=flip_a, transB=flip_b)
    model = make_model(gemm, all_feeds[0], weights, free={"a": ["rows", k][order]})
    assert len(check_each(gpu, model, all_feeds)) == 2


@pytest.mark.parametrize("rows", [6, 8])
def test_a_small_stack_of_transposed_matrices(gpu, rows):
    feeds = {"a": random_array((3, 13, rows)), "b": random_array((3, 13, 10), seed=1)}
    nodes = [node("Transpose", "a", "t", perm=[0, 2, 1]), node("MatMul", "t b")]
    check_each(gpu, make_model(nodes, feeds), [feeds])


def test_causal_attention_of_few_and_of_many_queries(gpu):
    def feeds(length):
        heads = {"q": 4, "k": 2, "v": 2}
        return {x: random_array((2, n, length, 6), np.float32, ord(x)) for x, n in heads.items()}

    all_feeds = [feeds(5), feeds(70)]
    free = {name: [2, x.shape[1], "length", 6] for name, x in all_feeds[0].items()}
    model = make_model(node("Attention", "q k v", is_causal=1), all_feeds[0], free=free, opset=23)
    assert len(check_each(gpu, model, all_feeds)) == 2
