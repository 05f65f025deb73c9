"""Runs the cases of api_cases.js."""

import copy
import re
from pathlib import Path

import onnx
import pytest

pytestmark = pytest.mark.runtimes("chromium", "node")

CASES = Path(__file__).with_name("api_cases.js")


@pytest.fixture(scope="module")
def folder(small_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(small_model, folder / "model.onnx")
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(copy.deepcopy(small_model), folder / "split.onnx", **external)
    return folder


async def run_case(module, name, *arguments):
    from pyodide.code import run_js
    from pyodide.ffi import to_js

    call = run_js("async (module, name, args) => (await import(module))[name](...args)")
    await call(module, name, to_js(arguments))


@pytest.mark.parametrize("name", re.findall(r"export async function (\w+)", CASES.read_text()))
def test_javascript(gpu, name, folder, expected, tmp_path):
    module = tmp_path / "cases.mjs"
    module.write_bytes(CASES.read_bytes())
    url = module.as_uri() if gpu.runtime == "node" else gpu.url(module)
    gpu.call(run_case, url, name, gpu.url(folder), expected)
