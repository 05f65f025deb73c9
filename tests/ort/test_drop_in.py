"""Unmodified libraries on the packed `onnxide/ort`, against themselves on onnxruntime-web."""

import json
from functools import cache

import pytest

from onnxide_build.dependants import (
    KOKORO,
    TRANSFORMERS_2,
    TRANSFORMERS_3,
    TRANSFORMERS_4,
    VAD,
    unpacked,
)
from onnxide_build.node import program
from onnxide_build.shell import run
from tests.ort.conftest import NPM_INSTALL, assert_same
from tests.ort.hub import WORDS

pytestmark = pytest.mark.runtimes("chromium")

TASKS = ("embeddings", "classification", "generation", "speech", "pictures")
IN_CI = {(4, "embeddings", "webgpu"), (4, "generation", None)}


def assert_on_onnxide(app):
    addresses = [url.removeprefix("blob:") for url in app.requests]
    assert [url for url in addresses if not url.startswith(app.origin) or "/peer/" in url] == []


@pytest.fixture(scope="module")
def both(open_app):
    @cache
    def both(name, *packages):
        modules = [unpacked(*packages)] if packages else []
        return open_app(name, *modules, alias=True), open_app(name, *modules)

    return both


@pytest.mark.parametrize(
    "case", ["session", "buffers", "reuse", "capture", "cache", "steps", "reactive"]
)
def test_the_interface(both, case):
    ours, theirs = both("interface")
    assert_same(ours(case), theirs(case))
    assert_on_onnxide(ours)


@pytest.mark.parametrize(
    ("version", "task", "device"),
    [
        pytest.param(*case, marks=[] if case in IN_CI else [pytest.mark.slow])
        for version in (4, 3)
        for task in TASKS
        for case in [(version, task, "webgpu"), (version, task, None)]
    ],
)
def test_transformers(both, version, task, device):
    ours, theirs = both("transformers", TRANSFORMERS_4 if version == 4 else TRANSFORMERS_3)
    before = ours.meter()
    result = ours(task, device)
    after = ours.meter()
    assert_same(result, theirs(task, None))
    assert_on_onnxide(ours)
    if task == "generation":
        assert result[0] != result[1], "sampling changed nothing"
        # Twice the logits of 15 positions, and 12 times the top 20. The cache would add 58 kB.
        assert after["read"] - before["read"] < 2 * 15 * 4 * WORDS + 12 * 20 * 12 + 1000
    # What is left belongs to the library's helper sessions, which it never releases.
    assert after["held"] < 16_000


@pytest.mark.slow
@pytest.mark.parametrize("task", ["padding", "helpers"])
def test_more_of_transformers(both, task):
    ours, theirs = both("transformers", TRANSFORMERS_4)
    assert_same(ours(task, None), theirs(task, None))


@pytest.mark.slow
def test_transformers_2(open_app):
    modules, library = unpacked(*TRANSFORMERS_2), "@xenova/transformers"
    mounts = {"/peer": modules / "onnxruntime-web/dist"}
    ours = open_app("transformers", modules, alias=True, library=library)
    theirs = open_app("transformers", modules, mounts=mounts, library=library)
    for task in ("embeddings", "classification", "speech"):
        assert_same(ours(task, None), theirs(task, None))
    assert_on_onnxide(ours)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["webgpu", "wasm"])
def test_kokoro(both, device):
    voices = unpacked(*KOKORO) / "kokoro-js/voices"
    ours, theirs = both("kokoro", *KOKORO)
    for app in (ours, theirs):
        app.page.route("**/af_heart.bin", lambda route: route.fulfill(path=voices / "af_heart.bin"))
    assert_same(ours("kokoro", device), theirs("kokoro", "wasm"))
    assert not any("/peer/" in url for url in ours.requests)


@pytest.mark.slow
def test_vad_through_an_npm_override(open_app, tarball, tmp_path):
    name, _, version = VAD.rpartition("@")
    manifest = {
        "dependencies": {name: version, "onnxruntime-web": f"file:{tarball}"},
        "overrides": {"onnxruntime-web": "$onnxruntime-web"},
    }
    (tmp_path / "package.json").write_text(json.dumps(manifest))
    run(program("npm"), *NPM_INSTALL, "--prefer-offline", cwd=tmp_path)
    mounts = {"/vad": unpacked(VAD) / name / "dist"}
    ours = open_app("vad", tmp_path / "node_modules", mounts=mounts)
    chances = ours()
    assert len(chances) == 6
    assert_same(chances, open_app("vad", unpacked(VAD), mounts=mounts)())
    assert_on_onnxide(ours)
