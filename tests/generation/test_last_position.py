"""Only the last position's logits are computed."""

import numpy as np
import pytest

import onnxide
from tests.generation import decoders
from tests.models import tiny
from tests.rig.models import check, make_model, node, oracle, random_array

VOCABULARY, LENGTH = 4000, 96
SPELLINGS = {
    "tied": lambda: tiny.llama(VOCABULARY, layers=1),
    "4-bit": lambda: tiny.llama_4bit(VOCABULARY, layers=1),
    "capped": lambda: decoders.recurrent(vocabulary=VOCABULARY),
    "merged": lambda: tiny.switching_decoder(VOCABULARY, layers=1),
}


@pytest.mark.parametrize(
    "spelling",
    ["4-bit", "capped", *(pytest.param(x, marks=pytest.mark.slow) for x in ("tied", "merged"))],
)
def test_no_buffer_holds_a_prompts_logits(gpu, spelling):
    async def growth(model, length, feeds):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            levels = []
            for prompt in ([1, 2], [3] * length):
                async for _ in onnxide.generate(session, prompt, max_tokens=1, feeds=feeds):
                    levels.append(session.device.memory().live)
            return levels[1] - levels[0]

    feeds = {"encoder_hidden_states": random_array((1, 3, 32))} if spelling == "merged" else {}
    assert gpu.call(growth, SPELLINGS[spelling](), LENGTH, feeds) < VOCABULARY * LENGTH * 2


@pytest.mark.parametrize(("outputs", "verdict"), [(["y"], "applied"), (["y", "all"], "declined")])
def test_a_slice_of_rows_moves_before_a_product(gpu, outputs, verdict):
    async def reasons(model, feeds, outputs):
        async with await onnxide.load(model) as session:
            await session.run(feeds, outputs=outputs)
            return repr([tuple(entry) for entry in session.placement()])

    feeds = {"x": random_array((1, 7, 8)), "skip": random_array((1, 7, 12), seed=1)}
    constants = {"w": random_array((8, 12)), "b": random_array(12)}
    constants |= {name: np.int64([n]) for name, n in {"start": 2, "end": 5, "axis": 1}.items()}
    nodes = [
        node("MatMul", "x w", "product"),
        node("Sum", "product b skip", "all"),
        node("Slice", "all start end axis", "y"),
    ]
    check(gpu, nodes, feeds, constants)
    model = make_model(nodes, feeds, constants)
    assert f"slice_into_product {verdict}" in gpu.call(reasons, model, feeds, outputs)


@pytest.mark.usefixtures("kernels")
def test_it_moves_before_a_product_of_bytes(gpu):
    async def reasons(model, feeds):
        async with await onnxide.load(model) as session:
            return await session.run(feeds), repr([tuple(x) for x in session.placement()])

    feeds = {"x": random_array((1, 7, 16), "uint8"), "zero": np.array(3, np.uint8)}
    constants = {"w": random_array((16, 12), "int8") // 2, "scale": np.float32(0.5)}
    constants |= {name: np.int64([n]) for name, n in {"start": 6, "end": 7, "axis": 1}.items()}
    nodes = [
        node("MatMulInteger", "x w zero", "product"),
        node("Cast", "product", "real", to=1),
        node("Mul", "real scale", "all"),
        node("Slice", "all start end axis", "y"),
    ]
    model = make_model(nodes, feeds, constants)
    outputs, placement = gpu.call(reasons, model, feeds)
    np.testing.assert_array_equal(outputs["y"], oracle(model, feeds)["y"])
    assert "slice_into_product applied" in placement
