"""The npm package under Node, with nothing wired by hand."""

import copy
import json
import subprocess

import onnx
import pytest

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
    done = subprocess.run(
        [program("node"), *arguments], cwd=app, capture_output=True, text=True, timeout=300
    )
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
    if "found no adapter" in outcomes[0]:
        # Chromium brings a driver of its own, but Dawn under Node needs the machine's.
        pytest.skip("this machine has no Vulkan, Metal or Direct3D driver")
    assert outcomes[:4] == [expected] * 4
    assert outcomes[4] == f"load: {app / 'absent.onnx'} was not found"
    assert "is not a file" in outcomes[5]
    assert "outside the model's folder" in outcomes[6]
