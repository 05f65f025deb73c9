import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

from onnxide_bench.models.builder import Builder
from onnxide_build.browser import CANVAS_FLAGS
from onnxide_build.dependants import bundle_app
from onnxide_build.node import node_modules, program
from onnxide_build.server import Server
from onnxide_build.shell import run
from tests.ort import hub
from tests.rig.chromium import launch

APPS = Path(__file__).parent / "apps"
PAGE = (
    '<!doctype html><link rel="icon" href="data:," /><script type="module" src="app.js"></script>'
)
NPM_INSTALL = ("install", "--no-audit", "--no-fund", "--ignore-scripts")

# What the page holds on the GPU, and what it has read from there, as WebGPU itself sees them.
METER = """
globalThis.meter = { held: 0, read: 0 };
const { createBuffer } = GPUDevice.prototype;
const { destroy, getMappedRange } = GPUBuffer.prototype;
const alive = new WeakSet();
GPUDevice.prototype.createBuffer = function (description) {
  const buffer = createBuffer.call(this, description);
  if (description.usage & GPUBufferUsage.STORAGE) alive.add(buffer), (meter.held += buffer.size);
  return buffer;
};
GPUBuffer.prototype.destroy = function () {
  if (alive.delete(this)) meter.held -= this.size;
  destroy.call(this);
};
GPUBuffer.prototype.getMappedRange = function (...range) {
  const memory = getMappedRange.apply(this, range);
  if (this.usage & GPUBufferUsage.MAP_READ) meter.read += memory.byteLength;
  return memory;
};
"""


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        assert_same([ours[key] for key in theirs], [*theirs.values()])
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs) > 0 or ours == theirs
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == (pytest.approx(theirs, abs=1e-4) if isinstance(theirs, float) else theirs)


@pytest.fixture(scope="module")
def browser():
    with launch(*CANVAS_FLAGS) as browser:
        yield browser


@pytest.fixture(scope="session")
def tarball(dist):
    return next(dist.glob("onnxide-*.tgz"))


@pytest.fixture(scope="session")
def installed(tarball, tmp_path_factory):
    """A node_modules with the packed package."""
    folder = tmp_path_factory.mktemp("installed")
    (folder / "package.json").write_text('{"private": true}')
    run(program("npm"), *NPM_INSTALL, "--offline", tarball, cwd=folder)
    return folder / "node_modules"


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    hub.write(folder)
    g = Builder(opset=17)
    x = g.input("x", np.float32, "batch", 3)
    gain = g.Cast(g.input("gain", np.int64), to=TensorProto.FLOAT)
    g.output(g.Mul(x, gain), "y", np.float32, "batch", 3)
    g.output(g.Neg(x), "negated", np.float32, "batch", 3)
    (folder / "scale.onnx").write_bytes(g.model("scale").SerializeToString())
    g = Builder(opset=17)
    x = g.input("x", np.float32, 4)
    g.output(g.Mul(x, x), "y", np.float32, 4)
    (folder / "square.onnx").write_bytes(g.model("square").SerializeToString())
    return folder


class App:
    """A page with one of `apps/`, whose `perform` can be called."""

    def __init__(self, page):
        self.page = page
        self.requests = []
        page.on("request", lambda request: self.requests.append(request.url))

    def __call__(self, *arguments):
        return self.page.evaluate("(given) => perform(...given)", arguments)

    def meter(self):
        return self.page.evaluate("meter")


@pytest.fixture(scope="module")
def open_app(browser, installed, models, tmp_path_factory):
    """Bundles an app, on onnxruntime-web unless the alias or `modules` say otherwise."""
    with ExitStack() as stack:

        def open_app(name, *modules, alias=False, mounts=None, library=None):
            site = tmp_path_factory.mktemp(name)
            (site / "index.html").write_text(PAGE)
            entry = shutil.copy(APPS / f"{name}.js", site / "entry.js")
            aliases = {"onnxruntime-web": "onnxide/ort"} if alias else {}
            aliases |= {"@huggingface/transformers": library} if library else {}
            bundle_app(entry, site / "app.js", [*modules, installed], aliases)
            served = {"/": site, "/hub": models, "/peer": node_modules() / "onnxruntime-web/dist"}
            # esbuild leaves a package's assets where they are.
            served["/assets"] = installed / "onnxide/assets"
            server = stack.enter_context(Server(served | (mounts or {})))
            app = App(stack.enter_context(browser.new_context()).new_page())
            app.page.add_init_script(METER)
            app.page.goto(server.url)
            app.origin = server.url
            return app

        yield open_app
