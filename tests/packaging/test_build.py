"""The parts of build.py."""

import importlib.util
import sys
from functools import partial
from http.client import HTTPConnection

import ml_dtypes
import numpy as np
import pytest

from onnxide import dtypes
from onnxide_build import assets, bytecode, wheels
from onnxide_build.browser import find_browser
from onnxide_build.cache import cached
from onnxide_build.commands import main
from onnxide_build.server import Server
from onnxide_build.shell import BuildError
from tests.packaging.wheels import pure_wheel


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXIDE_CACHE", str(tmp_path / "cache"))


def test_a_step_runs_again_only_when_its_input_changes(empty_cache, tmp_path):
    source, made = tmp_path / "input", []
    for text in ("one", "one", "two", "one"):
        source.write_text(text)
        cached("step", [source], made.append)
    assert len(made) == len(set(made)) == 2


def test_an_interrupted_step_starts_over(empty_cache):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("step", [], interrupted)
    folder = cached("step", [], lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]


def test_a_wheel_with_the_wrong_hash_is_refused(empty_cache, tmp_path, monkeypatch):
    description = {"sample-1.0.dist-info/WHEEL": b"Wheel-Version: 1.0\n"}
    pure_wheel(tmp_path, "sample", "1.0", description)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(wheels, "build_python", lambda: sys.executable)
    monkeypatch.setattr(wheels, "_PINS", [("sample", "1.0", "any", "0" * 64)])
    with pytest.raises(BuildError, match="DO NOT MATCH THE HASHES"):
        wheels.pinned_wheels()


def test_without_a_matching_python_source_is_shipped(empty_cache, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("ONNXIDE_BYTECODE_PYTHON", raising=False)
    monkeypatch.setattr(bytecode, "compiler", bytecode.compiler.__wrapped__)
    assert bytecode.compile_files({"a.py": b"pass"}) == {"a.py": b"pass"}
    assert "the bundle holds source" in capsys.readouterr().err


def test_the_browser_setting_comes_first_and_must_exist(monkeypatch):
    monkeypatch.setenv("ONNXIDE_BROWSER", sys.executable)
    assert find_browser() == sys.executable
    monkeypatch.setenv("ONNXIDE_BROWSER", "no-such-browser")
    with pytest.raises(BuildError, match="no-such-browser"):
        find_browser()


def test_an_unknown_command_lists_the_commands(capsys):
    assert main(["tset"]) == 2
    assert "demo" in capsys.readouterr().err


def test_the_server_gives_ranges_and_stays_in_its_folder(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "a.wasm").write_bytes(b"0123456789")
    (tmp_path / "outside").write_text("private")

    def get(path, **headers):
        connection = HTTPConnection("127.0.0.1", server.server_port)
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.getheader("Content-Type"), response.read()

    with Server({"/": tmp_path / "site"}) as server:
        assert get("/a.wasm") == (200, "application/wasm", b"0123456789")
        assert get("/a.wasm", Range="bytes=7-99") == (206, "application/wasm", b"789")
        assert get("/a.wasm", Range="bytes=10-")[0] == 416
        for path in ("/../outside", "/%2e%2e/outside", f"/{tmp_path}/outside", "/a%00"):
            assert get(path)[0] == 404


@pytest.mark.parametrize("dtype", [d for d in dtypes.BY_NAME.values() if not d.native], ids=repr)
def test_the_stand_in_has_the_layout_of_ml_dtypes(dtype):
    spec = importlib.util.spec_from_file_location("stand_in", assets.STAND_IN)
    stand_in = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(stand_in)
    record = getattr(stand_in, dtype.name)
    assert dtypes.from_numpy(record) is dtype
    assert record.itemsize == np.dtype(getattr(ml_dtypes, dtype.name)).itemsize
    for convert in (partial(np.ones, 2), partial(np.full, 2, 1.0), np.arange(2.0).astype):
        with pytest.raises(TypeError):
            convert(record)
    zeros = np.zeros((2, 3), record)
    assert np.concatenate([zeros, zeros[::-1]]).T.copy().tobytes() == bytes(12 * record.itemsize)
    if dtype is not dtypes.FLOAT8_E8M0FNU:
        real = np.arange(-600, 600) / 16 * np.float32([[1], [2**-9], [2**11]])
        numbers = np.arange(-2, 2) if dtype.is_integer else np.append(real, [-0.0, np.inf])
        assert dtypes.encode(numbers, dtype).tobytes() == numbers.astype(dtype.numpy).tobytes()
