"""float16 on devices with and without `shader-f16`, and where its nodes are placed."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, make_model, node, oracle, random_array
from tests.rig.remote import device

FEEDS = {"x": random_array((3, 5))}
MIXED = make_model(
    [
        node("Relu", "x", "a", name="before"),
        node("Cast", "a", "b", to=10, name="narrow"),
        node("Mul", "b b", "c", name="square"),
        node("Cast", "c", "d", to=1, name="widen"),
        node("Sqrt", "d", "y", name="after"),
    ],
    FEEDS,
)


async def run_and_place(model, feeds, features, **options):
    chosen = await device(features=features)
    async with await onnxide.load(model, device=chosen, **options) as session:
        foreseen = [row.node for row in session.placement() if row.place == "cpu"]
        outputs = await session.run(feeds)
        return outputs, foreseen, {row.node: (row.place, row.reason) for row in session.placement()}


async def features():
    return set((await device()).features)


def on_cpu(placed):
    return {name: reason for name, (place, reason) in placed.items() if place != "gpu"}


def test_float16_is_emulated_by_default(gpu):
    outputs, _, placed = gpu.call(run_and_place, MIXED, FEEDS, [], cpu_fallback=False)
    assert len(placed) == 5
    assert not on_cpu(placed)
    assert_close(outputs, oracle(MIXED, FEEDS), rtol=2e-3)


def test_without_emulation_only_float16_nodes_go_to_the_cpu(gpu):
    outputs, foreseen, placed = gpu.call(run_and_place, MIXED, FEEDS, [], emulate_f16=False)
    assert foreseen == ["narrow", "square", "widen"]
    assert set(on_cpu(placed)) == set(foreseen)
    assert all("shader-f16" in reason for reason in on_cpu(placed).values())
    assert placed["before"][0] == placed["after"][0] == "gpu"
    assert_close(outputs, oracle(MIXED, FEEDS), rtol=2e-3)


async def load_strictly(model):
    chosen = await device(features=[])
    await onnxide.load(model, device=chosen, emulate_f16=False, cpu_fallback=False)


def test_without_emulation_or_fallback_loading_lists_the_nodes(gpu):
    with pytest.raises(onnxide.Error, match=r"(?s)narrow.*square.*widen.*shader-f16") as raised:
        gpu.call(load_strictly, MIXED)
    assert "before" not in str(raised.value)
    assert "after" not in str(raised.value)


def test_a_device_with_the_feature_needs_no_emulation(gpu):
    if "shader-f16" not in gpu.call(features):
        pytest.skip("the adapter has no shader-f16")
    options = {"emulate_f16": False, "cpu_fallback": False}
    outputs, _, placed = gpu.call(run_and_place, MIXED, FEEDS, ["shader-f16"], **options)
    assert not on_cpu(placed)
    assert_close(outputs, oracle(MIXED, FEEDS), rtol=2e-3)


@pytest.mark.parametrize("allowed", [[], None], ids=["no features", "all features"])
def test_constants_arrive_bit_for_bit(gpu, allowed):
    """Scalars travel as uniforms, and two of them share a word when f16 is native."""
    values = np.array([0.1, -65504, np.inf, 6e-8, -0.0, -6.1e-5], np.float16)
    constants = {f"c{i}": value for i, value in enumerate(values)}
    feeds = {"mask": np.array([True, False, True])}
    nodes = [node("Where", f"mask c{i} c{i + 1}", f"y{i}") for i in (0, 2, 4)]
    actual = gpu.run(make_model(nodes, feeds, constants), feeds, features=allowed)
    for i in (0, 2, 4):
        assert actual[f"y{i}"].tobytes() == values[[i, i + 1, i]].tobytes()


def test_a_float64_logarithm_is_placed_on_the_cpu_and_says_so(gpu):
    feeds = {"x": np.array([1e-300, -1 - 2.0**-40, 3])}
    nodes = [node("Abs", "x", "a", name="bits"), node("Log", "a", name="log")]
    outputs, _, placed = gpu.call(run_and_place, make_model(nodes, feeds), feeds, None)
    assert list(on_cpu(placed)) == ["log"]
    assert "float64" in placed["log"][1]
    assert_close(outputs["y"], np.log(np.abs(feeds["x"])), atol=0)


def test_a_double_narrows_in_float32_precision_and_says_so(gpu):
    nodes = [
        node("Cast", "x", "wide", to=11, name="widen"),
        node("Exp", "wide", "grown", name="exp"),
        node("Cast", "grown", "y", to=1, name="narrow"),
    ]
    model = make_model(nodes, FEEDS)
    outputs, _, placed = gpu.call(run_and_place, model, FEEDS, None, precision="float32")
    assert placed["exp"][0] == "gpu"
    assert "done in float32" in placed["exp"][1]
    assert_close(outputs, oracle(model, FEEDS))
