"""All that crosses the bridge does so from the upper half of Python's 4 GiB too."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, make_model, node, random_array
from tests.rig.remote import raises

pytestmark = pytest.mark.runtimes("chromium", "node")


def fill_the_heap(mebibytes):
    """Hold all memory below that mark, down to the smallest gaps. Its pages stay untouched."""
    held, mark = [], mebibytes << 20
    for size in (1 << 26, 1 << 22, 1 << 18, 1 << 14, 1 << 10):
        while (block := np.empty(size, np.uint8)).ctypes.data < mark:
            held.append(block)
    for size in range(512, 0, -8):
        while id(block := bytes(size)) < mark:
            held.append(block)
    assert id("x" * size + "y" * 100) > mark
    return held


async def use_everything(model, x, mebibytes):
    held = fill_the_heap(mebibytes)
    feeds = {"x": x.copy(), "words": np.array(["a" * 100], object)}
    async with await onnxide.load(model) as session:
        first = await session.run(feeds)
        kept = (await session.run(feeds, outputs=["y"], keep=["y"]))["y"]
        with raises(onnxide.InputError, "n" * 100):
            await session.run(feeds, outputs=["n" * 100])
        assert {each.place for each in session.placement()} == {"gpu"}
        assert "@compute" in session.shaders()[0]
        read_back = await kept.numpy()
    return first, read_back, len(held)


async def repeat_and_save(model, x, mebibytes):
    from pyodide.code import run_js
    from pyodide.ffi import to_js

    held = fill_the_heap(mebibytes)
    async with await onnxide.load(model) as session:
        results = [(await session.run({"x": x + step}))["y"] for step in range(3)]
        plan = await session.save(portable=False)
    # JavaScript's own `load`, and Pyodide's own conversions, which the bundle mends.
    same = run_js("""async (model, plan) => {
        const session = await onnxide.load(model);
        await session.run({ x: { type: "float32", dims: [1, 80], data: new Float32Array(80) } });
        const saved = await session.save({ portable: false });
        session.close();
        return [saved, plan].map((bytes) => new TextDecoder().decode(bytes.subarray(0, 7))).join();
    }""")
    assert await same(to_js(bytes(bytearray(model))), to_js(plan)) == "ONNXIDE,ONNXIDE"
    return results, len(held)


@pytest.mark.parametrize("mebibytes", [2200, pytest.param(3800, marks=pytest.mark.slow)])
def test_sessions_work_high_in_the_heap(gpu, mebibytes):
    x, weight = random_array((1, 80)), random_array((80, 90), seed=1)
    product = node("MatMul", "x weight")
    texts = [product, node("StringConcat", "words words", "twice")]
    mixed = make_model(texts, {"x": x, "words": np.array(["a"], object)}, {"weight": weight})
    plain = make_model([product], {"x": x}, {"weight": weight})
    try:
        first, read_back, _ = gpu.call(use_everything, mixed.SerializeToString(), x, mebibytes)
        repeated, _ = gpu.call(repeat_and_save, plain.SerializeToString(), x, mebibytes)
    finally:
        gpu.restart()
    assert first["twice"].tolist() == ["a" * 200]
    assert_close([first["y"], read_back], [x @ weight] * 2, atol=1e-4)
    assert_close(repeated, [(x + step) @ weight for step in range(3)], atol=1e-4)
