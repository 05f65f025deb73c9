"""The two products of a gate share a dispatch when they have one row."""

import numpy as np
import pytest

from tests.kernels.test_norm_patterns import dispatches_of
from tests.rig.models import assert_close, make_model, node, oracle, random_array

pytestmark = pytest.mark.parametrize("kernels", ["gpu"], indirect=True)
K, N = 200, 28
GATE = [node("Sigmoid", "g", "s"), node("Mul", "g s", "silu"), node("Mul", "silu u")]


def products(kind, source="x"):
    nodes, constants = [], {}
    for seed, name in enumerate("gu"):
        w = random_array((K, N), seed=seed) / 8
        if kind == "plain":
            nodes.append(node("MatMul", f"{source} w{name}", name))
        elif kind == "transposed":
            w = w.T
            constants[f"b{name}"] = random_array((N,), seed=seed)
            nodes.append(node("Gemm", f"{source} w{name} b{name}", name, transB=1))
        else:
            w = random_array((N, 7, 16), np.uint8, seed)
            constants[f"s{name}"] = random_array((N, 7), seed=seed) / 32
            inputs = [source, f"w{name}", f"s{name}"]
            if kind == "4-bit with zeros":
                constants[f"z{name}"] = random_array((N, 4), np.uint8, seed)
                inputs.append(f"z{name}")
            sizes = {"K": K, "N": N, "block_size": 32}
            nodes.append(node("MatMulNBits", inputs, name, domain="com.microsoft", **sizes))
        constants[f"w{name}"] = w
    return nodes, constants


def counts(gpu, nodes, constants, rows=(1,), outputs=None):
    all_feeds = [{"x": random_array((count, K))} for count in rows]
    model = make_model(nodes, all_feeds[0], constants, free={"x": ["rows", K]}, outputs=outputs)
    found, traces = gpu.call(dispatches_of, model, all_feeds)
    for feeds, (actual, _, _) in zip(all_feeds, found, strict=True):
        assert_close(actual, oracle(model, feeds), atol=2e-4)
    assert traces == 1
    return [count for _, count, _ in found]


@pytest.mark.parametrize("kind", ["plain", "transposed", "4-bit", "4-bit with zeros"])
def test_a_gate_after_a_norm(gpu, kind):
    nodes, constants = products(kind, "n")
    nodes = [node("RMSNormalization", "x scale", "n"), *nodes, *GATE]
    constants["scale"] = random_array((K,))
    assert counts(gpu, nodes, constants, rows=(4000, 1, 4000)) == [3, 1, 3]


@pytest.mark.parametrize("kind", ["plain", "transposed", "4-bit", "4-bit with zeros"])
@pytest.mark.parametrize("gated", [False, True])
def test_a_row_that_would_overflow_without_its_norm(gpu, kind, gated):
    nodes, constants = products(kind, "n")
    nodes = nodes + GATE if gated else [nodes[0], node("Identity", "g")]
    for name in ("sg", "su") if "4-bit" in kind else ("wg", "wu"):
        constants[name] = constants[name] * np.float32(1e-23)
    constants["scale"] = random_array((K,)) * np.float32(1e23)
    feeds = {"x": random_array((1, K)) * np.float32(1e17)}
    model = make_model([node("RMSNormalization", "x scale", "n"), *nodes], feeds, constants)
    ((actual, count, _),), _ = gpu.call(dispatches_of, model, [feeds])
    expected = oracle(model, feeds)
    assert np.isfinite(expected["y"]).all() and count == 1
    assert_close(actual, expected, atol=2e-4)


def test_the_first_product_is_an_output_too(gpu):
    nodes, constants = products("plain")
    assert counts(gpu, nodes + GATE, constants, outputs=["y", "g"]) == [1]


def test_a_second_product_that_needs_other_elements_of_the_first_stays_apart(gpu):
    nodes, constants = products("plain")
    constants["order"] = np.arange(N)[::-1].copy()
    nodes += [node("Gather", "g order", "turned", axis=1), node("Mul", "turned u")]
    assert counts(gpu, nodes, constants) == [2]
