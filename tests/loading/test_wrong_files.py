"""Files as people really fetch them: each error says what is wrong."""

import gzip
import struct
import tempfile
from pathlib import Path

import pytest

import onnxide
from onnxide.errors import InputError, LoadError, ModelError, UnsupportedError
from onnxide.onnx_io import external
from tests.loading.samples import FEEDS, call, function, move_out, point_at, weighted
from tests.rig.models import assert_close, node, random_array

GOOD = weighted()[0].SerializeToString()
HTML = b"\n<!DOCTYPE html>\n<html><body>" + b"Sign in " * 5000
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90387606\n"
HEADER = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'

WRONG = {
    "an HTML page": HTML,
    "a Git LFS pointer": POINTER,
    "is empty": b"",
    r"an \.ort file": b"\x14\0\0\0ORTM" + bytes(40_000),
    "a safetensors file": struct.pack("<Q", len(HEADER)) + HEADER + bytes(4),
    "a zip archive": b"PK\x03\x04" + bytes(100),
    "gzip": gzip.compress(GOOD, 1),
    "JSON": b'{"error": "Invalid credentials"}',
    "plain text": b"Entry not found",
    "is truncated.*has 200,000": GOOD[:200_000],
    "is truncated.*has 40": GOOD[:40],
    "truncated.*no graph": GOOD[:2],
    "not an ONNX model": b"\x08\x07" + b"\xff" * 40_000,
    "not an ONNX model, or is damaged": GOOD + bytes(100),
}


async def load(source, **options):
    (await onnxide.load(source, **options)).close()


async def load_from_folder(files):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        await load(Path(folder, "model.onnx"))


@pytest.mark.parametrize("words", WRONG)
def test_not_a_model(gpu, host, words):
    with pytest.raises(LoadError, match=f"model.onnx .*{words.removeprefix('is ')}"):
        gpu.call(load, host.put("model.onnx", WRONG[words]))
    with pytest.raises(LoadError, match=words):
        gpu.call(load, WRONG[words])


def test_failed_requests(gpu, host):
    with pytest.raises(LoadError, match="gone.onnx was not found.*404") as caught:
        gpu.call(load, f"{host.url}/gone.onnx?token=secret")
    assert "secret" not in str(caught.value)
    host.statuses["/gated.onnx"] = 401
    with pytest.raises(LoadError, match="needs permission.*401"):
        gpu.call(load, f"{host.url}/gated.onnx")
    host.drop_after, host.etags = 200_000, False
    with pytest.raises(LoadError, match="truncated.*broke off"):
        gpu.call(load, host.put("model.onnx", GOOD))
    host.offline = True
    with pytest.raises(LoadError, match="could not fetch.*unreachable"):
        gpu.call(load, host.put("model.onnx", GOOD))


def test_missing_paths_and_wrong_arguments(gpu):
    for missing in (Path("no/such.onnx"), "no/such.onnx"):
        with pytest.raises(LoadError, match="no/such.onnx was not found"):
            gpu.call(load, missing)
    with pytest.raises(InputError, match="must be a URL.*not int"):
        gpu.call(load, 7)
    with pytest.raises(InputError, match="ModelProto, got a GraphProto"):
        gpu.call(load, weighted()[0].graph)
    with pytest.raises(InputError, match="external_data must map"):
        gpu.call(load, GOOD, external_data=["weights.data"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "not found"),
        (b"", "empty"),
        (bytes(300_000), "too short, with 300,000 bytes of the 400,022"),
        (HTML * 20, "an HTML page"),
        (POINTER, "a Git LFS pointer"),
    ],
    ids=["missing", "empty", "short", "html", "pointer"],
)
def test_wrong_data_file(gpu, host, content, words):
    model, _ = weighted()
    move_out(model)
    files = {"model.onnx": model.SerializeToString(), "weights.data": content}
    files = {name: content for name, content in files.items() if content is not None}
    url, *_ = [host.put(*file) for file in files.items()]
    for attempt in ((load, url), (load_from_folder, files)):
        with pytest.raises(LoadError, match=f"the data file .*weights.data .*{words}"):
            gpu.call(*attempt)


def test_bytes_have_no_folder(gpu):
    model, _ = weighted()
    move_out(model)
    with pytest.raises(LoadError, match="'weights.data' is missing.*external_data="):
        gpu.call(load, model)


@pytest.mark.parametrize(
    ("offset", "length"), [(-4, None), ("1e3", None), (2**63, None), (0, 8)], ids=str
)
def test_wrong_offset_or_length(gpu, offset, length):
    model, _ = weighted()
    data = move_out(model)
    point_at(model.graph.initializer[0], "weights.data", offset, length)
    with pytest.raises(ModelError, match="'large'"):
        gpu.call(load, model, external_data={"weights.data": data})


def test_a_streamed_tensor_is_held_to_its_shape(gpu):
    model, _ = weighted()
    model.graph.initializer[0].dims[0] += 1
    with pytest.raises(ModelError, match="'large'.*400,016 bytes.*400,012"):
        gpu.call(load, model)


@pytest.mark.parametrize(
    "location",
    ["../w.bin", "a/../../w.bin", "..\\w.bin", "/w.bin", "{url}/w.bin", "//{netloc}/w.bin", ".."],
)
def test_data_cannot_leave_the_folder(gpu, host, location):
    model, _ = weighted()
    location = location.format(url=host.url, netloc=host.url.removeprefix("http://"))
    host.put("w.bin", move_out(model, location))
    with pytest.raises(LoadError, match="outside the model's folder"):
        gpu.call(load, host.put("repo/model.onnx", model))
    assert host.downloads() == ["/repo/model.onnx"]


def test_escapes_in_a_location_are_part_of_its_name(gpu, host):
    model, _ = weighted()
    host.put("w.bin", move_out(model, "%2e%2e/w.bin"))
    with pytest.raises(LoadError, match="not found"):
        gpu.call(load, host.put("repo/model.onnx", model))
    assert host.downloads() == ["/repo/model.onnx", "/repo/%2e%2e/w.bin"]


def test_links_may_lead_only_where_the_model_is(tmp_path):
    for folder in ("snapshot", "blobs"):
        (tmp_path / folder).mkdir()
    model = tmp_path / "snapshot/model.onnx"
    for link, target in {"model.onnx": "blobs/1", "good": "blobs/2", "bad": "private"}.items():
        (tmp_path / target).touch()
        (model.parent / link).symlink_to(tmp_path / target)
    assert external.beside(model, "good") == model.parent / "good"
    with pytest.raises(LoadError, match="outside"):
        external.beside(model, "bad")


UNKNOWN = [node("Frobnicate", "x", "f"), node("Twiddle", "x", "t", domain="com.example")]


@pytest.mark.time_limit(60)
@pytest.mark.parametrize("ranges", [True, False])
def test_unknown_operators_are_listed_before_the_weights_arrive(gpu, host, ranges):
    host.ranges, host.stall_after = ranges, 5000
    with pytest.raises(UnsupportedError, match="(?s)(?=.*Frobnicate)(?=.*Twiddle)"):
        gpu.call(load, host.put("model.onnx", weighted(extra_nodes=UNKNOWN)[0]))


@pytest.mark.time_limit(60)
@pytest.mark.parametrize("split", [False, True])
def test_a_newer_opset_is_listed_with_them(gpu, host, split):
    host.stall_after = 5000
    model, _ = weighted(extra_nodes=UNKNOWN, opset=99)
    if split:
        host.put("weights.data", move_out(model))
        host.stall_after = None
    with pytest.raises(UnsupportedError, match="(?s)opset 99(?=.*Frobnicate)(?=.*Twiddle)"):
        gpu.call(load, host.put("model.onnx", model))
    assert host.downloads() == ["/model.onnx"]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_function_defined_after_the_weights_is_not_unknown(gpu, host, ranges):
    host.ranges = ranges
    model, expected = weighted(extra_nodes=[call("F", "y", "z")])
    model.functions.append(function("F", "a", "b", [node("Neg", "a", "b")]))
    assert_close(gpu.run(host.put("model.onnx", model), FEEDS), {"z": -expected["y"]})


def test_damage_anywhere_ends_in_an_error_or_a_session(gpu):
    async def load_damaged(content, places, values):
        refused = 0
        for place, value in zip(places, values):
            damaged = bytearray(content)
            damaged[place] = value
            try:
                await load(damaged)
            except onnxide.Error:
                refused += 1
        return refused

    places = [*range(100), *range(-100, 0)]
    assert gpu.call(load_damaged, GOOD, places, random_array(200, "uint8").tolist()) > 50
