"""Feeds as people really pass them."""

import asyncio

import numpy as np
import pytest
from onnx import numpy_helper

import onnxide
from tests.rig.models import assert_close, make_model, node
from tests.rig.remote import raises
from tests.runtime.samples import X, identity, negation


def test_awkward_arrays_give_the_same_result(gpu):
    async def run(model, x, proto):
        wide = np.repeat(x, 2, axis=1)
        frozen = x.copy()
        frozen.flags.writeable = False
        unaligned = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
        forms = {
            "strided": wide[:, ::2],
            "reversed": x[::-1].copy()[::-1],
            "Fortran": np.asfortranarray(x),
            "read-only": frozen,
            "unaligned": unaligned,
            "swapped": x.astype(x.dtype.newbyteorder()),
            "swapped Fortran": np.asfortranarray(x.astype(x.dtype.newbyteorder())),
            "unmasked": np.ma.array(x),
            "lists": x.tolist(),
            "tuples": tuple(map(tuple, x)),
            "list of rows": list(x),
            "proto": proto,
        }
        async with await onnxide.load(model, cpu_fallback=False) as session:
            repeated = await session.run({"x": np.broadcast_to(x[0], x.shape)})
            assert (repeated["y"] == -x[0]).all()
            return {name: (await session.run({"x": feed}))["y"] for name, feed in forms.items()}

    for dtype in (np.float32, np.float16, np.int64):
        x = (X * 100).astype(dtype)
        for name, y in gpu.call(run, negation(dtype), x, numpy_helper.from_array(x)).items():
            assert_close(y, -x, rtol=0, atol=0, name=name)


@pytest.mark.parametrize(
    ("dtype", "feed"),
    [
        (np.float32, np.float32(1.5)),
        (np.float32, 0.1),
        (np.float32, 3),
        (np.float32, []),
        (np.float16, [np.inf, np.nan]),
        (np.int64, np.int64(-(2**62) - 1)),
        (np.uint64, [1, 2**64 - 1]),
        (np.int8, [[1.0, -128]]),
        (np.int32, range(3)),
        (np.bool_, True),
        (object, ["één", ""]),
    ],
    ids=str,
)
def test_scalars_and_lists_take_the_type_of_the_input(gpu, dtype, feed):
    assert_close(gpu.run(identity(dtype), {"x": feed})["y"], np.array(feed, dtype), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("dtype", "feed", "words"),
    [
        (np.float32, np.ones(2), "expects float32, but float64 came"),
        (np.float32, np.float64(1), "expects float32, but float64 came"),
        (np.int32, np.ones(2, np.int64), "expects int32, but int64 came"),
        (np.float32, np.ones(2, np.int32), "expects float32, but int32 came"),
        (np.float64, np.ones(2, np.int64), "expects float64, but int64 came"),
        (np.uint32, np.ones(2, np.int8), "expects uint32, but int8 came"),
        (np.int64, [1.5], "1.5 came, which that type cannot hold"),
        (np.int64, [float("nan")], "expects int64"),
        (np.int64, [2**63], "expects int64"),
        (np.uint8, [256], "expects uint8"),
        (np.uint8, [-1], "expects uint8"),
        (np.bool_, [2], "2 came"),
        (np.float32, [2**24 + 1], "16777217 came"),
        (np.float16, [1e6], "1000000.0 came"),
        (np.float32, [1j], "expects float32"),
        (np.float32, [[1], [2, 3]], "uneven lengths"),
        (np.float32, "1", "text came"),
        (np.float32, {"a": {1}}, "a dict came"),
        (np.float32, None, "no value came"),
        (np.float32, np.array([None]), "not strings"),
        (np.float32, np.array(["2000"], "M8[Y]"), "datetime64"),
        (np.float32, np.ma.array(X, mask=X > 0), "masked"),
        (object, ["a", 1], "not strings"),
        (object, [b"\xff"], "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_is_converted_at_a_loss(gpu, dtype, feed, words):
    with pytest.raises(onnxide.InputError, match=f"input 'x' .*{words}"):
        gpu.run(identity(dtype), {"x": feed})


def test_each_wrong_call_names_its_cause_and_leaves_the_session_usable(gpu):
    async def run(model):
        wrong = [
            ({"z": X}, {}, "no input 'z'; its inputs are 'x'"),
            ({"x": X, "z": object()}, {}, "no input 'z'"),
            ({}, {}, "lack the input 'x'"),
            ({"x": X[0]}, {}, r"'x' expects shape \[rows, 4\], but \[4\] came \(rank 1, not 2\)"),
            ({"x": X.T}, {}, r"'x' expects shape \[rows, 4\], but \[4, 3\] came"),
            ([X], {}, "feeds must map input names"),
            ({"x": X}, {"outputs": ["z"]}, "no value named 'z'; its outputs are 'y'"),
            ({"x": X}, {"outputs": "y"}, "outputs must be a list"),
            ({"x": X}, {"keep": ["x"]}, "keep names 'x'"),
            ({"x": X}, {"seed": 0.5}, "seed must be a whole number"),
        ]
        async with await onnxide.load(model) as session:
            for feeds, options, words in wrong:
                with raises(onnxide.InputError, words):
                    await session.run(feeds, **options)
                assert ((await session.run({"x": X}))["y"] == -X).all()
            assert session._traces == 1
        with raises(onnxide.ClosedError):
            await session.run({"x": X})

    gpu.call(run, negation())


def test_a_run_takes_its_snapshot_when_it_is_called(gpu):
    async def run(model):
        async with await onnxide.load(model) as session:
            x, pending = X.copy(), []
            for _ in range(3):
                pending.append(session.run({"x": x}))
                x += 1
            return [outputs["y"] for outputs in await asyncio.gather(*pending)]

    assert_close(gpu.call(run, negation()), [-X, -X - 1, -X - 2])


def test_outputs_belong_to_the_caller(gpu):
    async def run(model):
        async with await onnxide.load(model) as session:
            x = X.copy()
            first = await session.run({"x": x}, outputs=["x", "c", "y"])
            y = first["y"].copy()
            first["x"][:] = first["c"][:] = 0
            second = await session.run({"x": -x}, outputs=["x", "c", "y"])
            assert (x == X).all() and (first["y"] == y).all() and (second["c"] == X).all()

    gpu.call(run, make_model(node("Add", "x c"), {"x": X}, {"c": X}))


@pytest.mark.parametrize(
    ("given", "wanted"),
    [(np.int32, np.int64), (np.uint8, np.float32), (np.float16, np.float32), (bool, np.int64)],
)
def test_a_feed_that_widens_without_loss_is_taken(gpu, given, wanted):
    # Often enough for the runs to be repeated the quick way, and once with gaps between its items.
    feeds = [(np.arange(i, i + 4).astype(given), 1) for i in range(-3, 3)]
    feeds.append((np.arange(8).astype(given), 2))

    async def negate(model):
        async with await onnxide.load(model) as session:
            return [(await session.run({"x": x[::step]}))["y"] for x, step in feeds]

    model = make_model(node("Neg", "x", "y"), {"x": np.ones(4, wanted)})
    for found, (x, step) in zip(gpu.call(negate, model), feeds, strict=True):
        np.testing.assert_array_equal(found, -x[::step].astype(wanted), strict=True)
