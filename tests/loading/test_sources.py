"""Every way to give a model and its data files arrives at the same weights."""

import asyncio
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxide
from tests.loading.samples import FEEDS, SIZE, call, function, graph, move_out, point_at, weighted
from tests.rig.models import assert_close, make_model, node, oracle, random_array
from tests.rig.remote import raises


async def run(source, feeds=FEEDS, **options):
    async with await onnxide.load(source, cpu_fallback=False, **options) as session:
        return await session.run(feeds)


async def run_from_folder(files, as_type=Path):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        return await run(as_type(Path(folder, "model.onnx")))


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview, None])
def test_bytes_and_proto(gpu, form):
    async def from_memory(model):
        return await run(form(model.SerializeToString()) if form else model)

    model, expected = weighted()
    assert_close(gpu.call(from_memory, model), expected)


@pytest.mark.parametrize(
    "behaviour",
    [{}, {"piece": 1021, "pause": 0.001}, {"lengths": False, "ranges": False}, {"compress": True}],
    ids=["plain", "ragged chunks", "no length", "gzip"],
)
def test_url(gpu, host, behaviour):
    vars(host).update(behaviour)
    model, expected = weighted()
    assert_close(gpu.run(host.put("whole.onnx", model), FEEDS), expected)
    host.put("weights.data", move_out(model))
    assert_close(gpu.run(host.put("split.onnx", model), FEEDS), expected)


@pytest.mark.runtimes("chromium", "node")
@pytest.mark.parametrize("kind", ["Uint8Array", "ArrayBuffer", "Blob", "File", "URL"])
def test_javascript_objects(gpu, kind):
    async def from_javascript(model, data):
        import js
        from pyodide.ffi import to_js

        def convert(content):
            array = to_js(b"??" + content).subarray(2)
            parts = js.Array.of(array)
            return {
                "Uint8Array": array,
                "ArrayBuffer": to_js(content).buffer,
                "Blob": js.Blob.new(parts),
                "File": js.File.new(parts, "file"),
                "URL": js.URL.new(js.URL.createObjectURL(js.Blob.new(parts))),
            }[kind]

        return await run(convert(model), external_data={"weights.data": convert(data)})

    model, expected = weighted()
    data = move_out(model)
    assert_close(gpu.call(from_javascript, model.SerializeToString(), data), expected)


@pytest.mark.parametrize("as_type", [str, Path])
def test_path_with_data_in_a_subfolder(gpu, as_type):
    model, expected = weighted()
    files = {"sub/w.bin": move_out(model, "./sub/w.bin"), "model.onnx": model.SerializeToString()}
    assert_close(gpu.call(run_from_folder, files, as_type), expected)


def test_data_lies_beside_the_url_that_was_given(gpu, host):
    model, expected = weighted()
    host.put("repo/onnx::w #1?.bin", move_out(model, "onnx::w #1?.bin"))
    host.redirects["/repo/model.onnx"] = host.put("storage/0123", model)
    assert_close(gpu.run(f"{host.url}/repo/model.onnx?download=true", FEEDS), expected)


def test_external_data_by_url_by_bytes_and_by_bare_name(gpu, host):
    model, expected = weighted()
    data = move_out(model, "sub/w.bin")
    for given in ({"sub/w.bin": host.put("elsewhere", data)}, {"sub/w.bin": data}, {"w.bin": data}):
        assert_close(gpu.run(model, FEEDS, external_data=given), expected)


def test_ranges_that_overlap_repeat_and_span_files(gpu, host):
    data = random_array(1_500_000)
    places = {"a": ("one", 0, 1_200_001), "b": ("one", 5, 9000), "c": ("one", 5, 9000)}
    places |= {"d": ("one", 1_499_998, 2), "e": ("two", None, 5000), "f": ("two", 0, 0)}
    constants = {k: data[start or 0 :][:size] for k, (_, start, size) in places.items()}
    nodes = [node("Mul", f"x {name}", f"{name}2") for name in constants]
    feeds = {"x": np.float32([2])}
    model = make_model(nodes, feeds, constants)
    expected = oracle(model, feeds)
    for tensor, (location, start, _) in zip(model.graph.initializer, places.values()):
        tensor.ClearField("raw_data")
        point_at(tensor, location, start and start * 4)
    files = {"one": data.tobytes(), "two": data[:5000].tobytes()}
    assert_close(gpu.run(model, feeds, external_data=files), expected)
    for name, content in files.items():
        host.put(name, content)
    assert_close(gpu.run(host.put("model.onnx", model), feeds), expected)


def test_large_tensors_bypass_python_wherever_they_are(gpu):
    def constant(name, seed):
        return node("Constant", "", name, value=random_array(SIZE, seed=seed))

    listed = helper.make_tensor("listed", TensorProto.FLOAT, [SIZE], random_array(SIZE, seed=5))
    then = graph([node("Add", "x listed", "t")], "", "t", [listed])
    otherwise = graph([constant("inner", 6), node("Sub", "x inner", "e")], "", "e")
    nodes = [
        constant("plain", 7),
        node("If", "go", "chosen", then_branch=then, else_branch=otherwise),
        call("Shift", "chosen", "once"),
        call("Shift", "once", "twice"),
        node("Cast", "bytes", "widened", to=TensorProto.FLOAT),
        node("Add", "twice plain", "sum"),
        node("Add", "sum widened"),
    ]
    feeds = {**FEEDS, "go": np.array(True)}
    model = make_model(nodes, feeds, {"bytes": random_array(SIZE, np.int8)}, outputs=["y"])
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    model.functions.append(function("Shift", "a", "b", [constant("c", 8), node("Add", "a c", "b")]))

    async def decoded_bytes_and_results(content):
        from onnxide.onnx_io import protobuf

        decode, sizes = protobuf.decode, []
        protobuf.decode = lambda kind, data: sizes.append(len(data)) or decode(kind, data)
        try:
            session = await onnxide.load(content, cpu_fallback=False)
        finally:
            protobuf.decode = decode
        async with session:
            return sum(sizes), [await session.run({**FEEDS, "go": go}) for go in (True, False)]

    decoded, results = gpu.call(decoded_bytes_and_results, model.SerializeToString())
    assert 0 < decoded < 4000
    assert_close(results, [oracle(model, {**FEEDS, "go": np.array(go)}) for go in (True, False)])


def test_a_large_list_of_integers_loads_too(gpu):
    values = random_array(5000, np.int64) // 2
    model = make_model(node("Add", "x w"), {"x": np.int64([1])}, {"w": values})
    model.graph.initializer[0].CopyFrom(helper.make_tensor("w", TensorProto.INT64, [5000], values))
    assert_close(gpu.run(model, {"x": np.int64([1])}), {"y": values + 1})


def test_a_weight_larger_than_one_binding(gpu, host):
    table, feeds = random_array((3000, 100)), {"rows": np.int64([0, 1500, 2999])}
    model = make_model(node("Gather", "table rows"), feeds)
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    limits = {"maxStorageBufferBindingSize": 1 << 19, "maxBufferSize": 1 << 19}
    found = gpu.run(host.put("model.onnx", model), feeds, limits=limits)
    assert_close(found, {"y": table[feeds["rows"]]})


@pytest.mark.parametrize("split", [False, True])
def test_progress_rises_to_the_total(gpu, host, split):
    async def watch(url):
        seen = []
        await run(url, on_progress=lambda loaded, total: seen.append((loaded, total)))
        return seen

    host.pause = 0.06
    model, _ = weighted()
    if split:
        host.put("weights.data", move_out(model))
    seen = gpu.call(watch, host.put("model.onnx", model))
    size = sum(map(len, host.files.values()))
    assert seen[-1] == (size, size)
    assert seen[0][0] < size
    assert all(before[0] <= after[0] <= after[1] for before, after in pairwise(seen))


def test_an_error_in_the_progress_callback_is_the_error_of_the_load(gpu, host):
    async def fail(url):
        await run(url, on_progress=lambda loaded, total: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        gpu.call(fail, host.put("model.onnx", weighted()[0]))


@pytest.mark.parametrize("split", [False, True])
def test_cancelling_ends_the_download_and_frees_the_gpu(gpu, host, split):
    async def cancel(url):
        device = await onnxide.request_device()
        started = asyncio.Event()

        def on_progress(loaded, total):
            if total > SIZE:
                started.set()

        load = asyncio.ensure_future(onnxide.load(url, device=device, on_progress=on_progress))
        await started.wait()
        await asyncio.sleep(0.1)
        load.cancel()
        with raises(asyncio.CancelledError):
            await load
        await asyncio.sleep(0.1)
        assert device.memory().live == 0
        assert device.memory().peak >= 4 * SIZE
        device.destroy()

    model, expected = weighted()
    if split:
        host.put("weights.data", move_out(model))
    url = host.put("model.onnx", model)
    host.stall_after = 200_000
    gpu.call(cancel, url)
    assert host.hung_up.wait(30)
    host.stall_after = None
    assert_close(gpu.run(url, FEEDS), expected)


def test_loads_may_overlap(gpu):
    async def together(models):
        return list(await asyncio.gather(*map(run, models)))

    models, expected = zip(*map(weighted, range(3)))
    assert_close(gpu.call(together, models), list(expected))
