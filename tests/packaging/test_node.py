"""The npm package under Node, with nothing wired by hand."""

import copy
import json
import os
import subprocess

import onnx
import pytest

from onnxide_build.firefox import driver_settings
from onnxide_build.node import node_modules, program
from tests.packaging import live

pytestmark = pytest.mark.runtimes("chromium")

PROGRAM = """
import { pathToFileURL } from "node:url";
import { load } from "onnxide";

const feeds = { x: { type: "float32", dims: [2, 3], data: [1, 2, 3, -4, 5, -6] } };
const outcomes = [];
for (const given of JSON.parse(process.argv[2])) {
  const source = given.url ? pathToFileURL(given.url) : given;
  const run = async () => [...(await (await load(source)).run(feeds)).y.data];
  outcomes.push(await run().catch((error) => `${error.code}: ${error.message}`));
}
console.log(JSON.stringify(outcomes));
"""


@pytest.fixture
def app(dist, tmp_path):
    modules = tmp_path / "node_modules"
    live.unpack(dist, modules).rename(modules / "onnxide")
    (tmp_path / "main.mjs").write_text(PROGRAM)
    return tmp_path


def node(app, *arguments):
    """It has to end by itself, though it closes nothing."""
    how = {"env": os.environ | driver_settings(), "capture_output": True, "text": True}
    done = subprocess.run([program("node"), *arguments], cwd=app, timeout=300, **how)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_importing_only_defines(app):
    script = """
        void [fetch, Response, performance];
        const before = Reflect.ownKeys(globalThis);
        const entries = ["onnxide", "onnxide/plan"].map((name) => import.meta.resolve(name));
        globalThis.URL = globalThis.fetch = undefined;
        for (const entry of entries) await import(entry);
        console.log(JSON.stringify(Reflect.ownKeys(globalThis).filter((x) => !before.includes(x))));
    """
    assert node(app, "--input-type=module", "--eval", script) == []


def test_without_the_webgpu_package_the_error_gives_the_command(app):
    (outcome,) = node(app, "main.mjs", '["model.onnx"]')
    assert outcome.startswith("device: ") and "`npm install webgpu`" in outcome


def test_paths_and_file_urls(app, small_model, expected):
    (app / "node_modules" / "webgpu").symlink_to(node_modules() / "webgpu")
    folder = app / "my models #1"
    folder.mkdir()
    onnx.save(small_model, app / "model.onnx")
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(copy.deepcopy(small_model), folder / "split.onnx", **external)
    linked = app / "linked"
    linked.mkdir()
    (linked / "split.onnx").write_bytes((folder / "split.onnx").read_bytes())
    (linked / "weights.bin").symlink_to(folder / "weights.bin")
    good = ["model.onnx", str(folder / "split.onnx"), (folder / "split.onnx").as_uri()]
    good.append({"url": "model.onnx"})
    outcomes = node(app, "main.mjs", json.dumps([*good, "absent.onnx", ".", "linked/split.onnx"]))
    assert outcomes[:4] == [expected] * 4
    assert outcomes[4] == f"load: {app / 'absent.onnx'} was not found"
    assert "is not a file" in outcomes[5]
    assert "outside the model's folder" in outcomes[6]


def test_files_that_a_bundler_renamed_are_an_error_and_no_hang(app):
    package = app / "node_modules" / "onnxide"
    (package / "assets/pyodide.asm.wasm").rename(package / "assets/0a1b.wasm")
    code = (package / "onnxide.mjs").read_text()
    (package / "onnxide.mjs").write_text(
        code.replace("assets/pyodide.asm.wasm", "assets/0a1b.wasm")
    )
    script = """
        const { python } = await import("onnxide");
        console.log(JSON.stringify(await python().catch((error) => error.message)));
    """
    assert "serverExternalPackages" in node(app, "--input-type=module", "--eval", script)


@pytest.mark.slow
def test_it_stands_in_for_onnxruntime_node(app, small_model, expected):
    (app / "node_modules" / "onnxide").rename(app / "node_modules" / "onnxruntime-node")
    (app / "node_modules" / "webgpu").symlink_to(node_modules() / "webgpu")
    onnx.save(small_model, app / "model.onnx")
    (app / "main.cjs").write_text("""
        const ort = require("onnxruntime-node");
        const x = new ort.Tensor("float32", [1, 2, 3, -4, 5, -6], [2, 3]);
        ort.InferenceSession.create("./model.onnx", { executionProviders: ["cpu"] })
          .then((session) => session.run({ x }))
          .then(({ y }) => console.log(JSON.stringify([...y.data])));
    """)
    assert node(app, "main.cjs") == expected
