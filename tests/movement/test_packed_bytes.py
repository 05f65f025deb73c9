"""uint8, int8 and bool pack four to a word."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.movement.helpers import expected, i64, observe
from tests.rig.models import assert_close, make_model, node, random_array

pytestmark = pytest.mark.parametrize("dtype", ["uint8", "int8", "bool"])

PATHS = [
    ((3, 1, 8), (3, 5, 8), "expand_words"),
    ((1, 1, 4), (3, 3, 4), "expand_words"),
    ((3, 5, 1), (3, 5, 4), "expand_splat"),
    ((1, 7, 1), (3, 7, 12), "expand_splat"),
    ((3, 1, 7), (3, 5, 7), "store"),
    ((3, 5, 1), (3, 5, 3), "store"),
    ((1, 1, 6), (1, 3, 6), "store"),
]


def distinct(shape, dtype, start=0):
    """Four different bytes in every word, with the top bit set in some."""
    values = (np.arange(np.prod(shape)).reshape(shape) * 67 + 131 + start) % 256
    return random_array(shape, dtype, start) if dtype == "bool" else values.astype(dtype)


async def kernels_and_results(jobs):
    import onnxide

    found = []
    for model, runs in jobs:
        async with await onnxide.load(model, cpu_fallback=False) as session:
            for feeds in runs:
                result = (await session.run(feeds))["y"]
                found.append(
                    ([d.kernel for d in (await session.profile(feeds)).dispatches], result)
                )
    return found


@pytest.mark.parametrize("free", [True, False], ids=["one session", "fixed shapes"])
def test_expand_takes_each_path(gpu, dtype, free):
    expand = node("Expand", "x shape")
    runs = [{"x": distinct(own, dtype), "shape": i64(*shape)} for own, shape, _ in PATHS]
    jobs = [(make_model(expand, runs[0], free={"x": ["a", "b", "c"]}), runs)]
    if not free:
        pairs = [({"x": run["x"]}, {"shape": run["shape"]}) for run in runs]
        jobs = [(make_model(expand, feeds, constants), [feeds]) for feeds, constants in pairs]
    found = gpu.call(kernels_and_results, jobs)
    assert [kernels for kernels, _ in found] == [[path] for *_, path in PATHS]
    for (_, result), feeds in zip(found, runs):
        assert_close(result, np.broadcast_to(feeds["x"], feeds["shape"]))


@pytest.mark.parametrize("start", [4, 3])
def test_expand_of_a_slice_copies_words_only_if_they_line_up(gpu, dtype, start):
    feeds = {"x": distinct((3, 1, 12), dtype)}
    nodes = [node("Slice", "x start end axis", "cut"), node("Expand", "cut shape")]
    bounds = {"start": i64(start), "end": i64(start + 4), "axis": i64(2), "shape": i64(3, 5, 4)}
    model = make_model(nodes, feeds, bounds)
    ((kernels, result),) = gpu.call(kernels_and_results, [(model, [feeds])])
    assert kernels == ["store" if start % 4 else "expand_words"]
    assert_close(result, expected(model, feeds)["y"])


def test_other_operators_handle_the_same_types(gpu, dtype):
    feeds = {
        "x": distinct((3, 5, 7), dtype),
        "other": distinct((3, 2, 7), dtype, 1),
        "row": distinct((7,), dtype, 2),
        "mask": random_array((3, 5, 1), "bool"),
        "wide": np.arange(-3, 12, dtype=np.int32) * 29,
        "indices": i64(6, -7, 2),
    }
    constants = {
        "starts": i64(1, -1),
        "ends": i64(4, 0),
        "axes": i64(1, 2),
        "steps": i64(1, -2),
        "repeats": i64(1, 3, 3),
        "pads": i64(0, 1, 3, 0, 1, -1),
        "fill": feeds["row"][0],
    }
    nodes = [
        node("Cast", "x", "widened", to=TensorProto.INT32),
        node("Cast", "wide", "narrowed", to=getattr(TensorProto, dtype.upper())),
        node("Gather", "x indices", "gathered", axis=2),
        node("Concat", "x other", "joined", axis=1),
        node("Slice", "x starts ends axes steps", "cut"),
        node("Transpose", "x", "turned"),
        node("Tile", "x repeats", "tiled"),
        node("Where", "mask x row", "chosen"),
        node("Pad", "x pads fill", "padded"),
    ]
    model = make_model(nodes, feeds, constants)
    (report,) = gpu.call(observe, [(model, [feeds])])
    assert_close(report["outputs"], expected(model, feeds))
    assert set(report["places"].values()) == {"gpu"}
    assert all(result.size % 4 for result in report["outputs"].values())
