"""The switches that docs/drop-in.md gives, on an app that runs transformers.js in a worker."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from onnxide_build.cache import cached
from onnxide_build.dependants import TRANSFORMERS_3, TRANSFORMERS_4, unpacked
from onnxide_build.node import node_modules, program
from onnxide_build.server import Server
from onnxide_build.shell import ROOT, run
from tests.ort.conftest import APPS, NPM_INSTALL, PAGE, App, assert_same
from tests.packaging.live import unpack

pytestmark = [pytest.mark.runtimes("chromium"), pytest.mark.slow]

TOOLS = {"vite-6": ["vite@6.4.6"], "webpack": ["webpack@5.114.4"]}
WEBPACK = """
const { default: config } = await import("./config.js");
const { default: webpack } = await import(process.argv[1]);
const usual = { mode: "development", entry: "./in_worker/main.js", output: { filename: "app.js" } };
webpack({ ...usual, ...config }, (error, stats) => {
  if (error || stats.hasErrors()) throw error ?? new Error(stats.toString("errors-only"));
});
"""


def modules_with(tool):
    def install(folder):
        (folder / "package.json").write_text('{"private": true}')
        run(program("npm"), *NPM_INSTALL, *TOOLS[tool], cwd=folder)

    return cached(tool, TOOLS[tool], install) / "node_modules" if tool in TOOLS else node_modules()


def lay_out(app, dist, library, switch):
    """As npm leaves it. The library's own install would bring hundreds of MB for Node."""
    shutil.copytree(APPS, app, dirs_exist_ok=True)
    (app / "package.json").write_text(json.dumps({"private": True, "type": "module"}))
    (app / "index.html").write_text(PAGE.replace("app.js", "in_worker/main.js"))
    modules = shutil.copytree(unpacked(library), app / "node_modules")
    shutil.copytree(node_modules() / "onnxruntime-common", modules / "onnxruntime-common")
    unpack(dist, modules).rename(modules / ("onnxide" if switch == "alias" else "onnxruntime-web"))
    page = (ROOT / "docs/drop-in.md").read_text(encoding="utf-8")
    documented = re.search(r"```js\n(.*?)```", page, re.DOTALL)[1]
    (app / "config.js").write_text(documented if switch == "alias" else "export default {};")


@contextmanager
def served(app, tool, mode, models):
    node, modules = program("node"), modules_with(tool)
    vite = [node, modules / "vite/bin/vite.js", "--config", "config.js"]
    if mode == "development":
        shutil.copytree(models, app / "public/hub")
        command = [*vite, "--host", "127.0.0.1", "--port", "0"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=app, **pipes) as server:
            try:
                lines = (re.sub(r"\x1b\[\d+m", "", line.decode()) for line in server.stdout)
                yield next(filter(None, (re.search(r"http://\S+", line) for line in lines)))[0]
            finally:
                server.kill()
        return
    if tool == "webpack":
        worker, by_url = app / "in_worker/worker.js", r'const wasm = new URL("\1", import.meta.url)'
        worker.write_text(re.sub(r'import wasm from "(.*)\?url"', by_url, worker.read_text()))
        webpack = (modules / "webpack/lib/index.js").as_uri()
        run(node, "--input-type=module", "-e", WEBPACK, webpack, cwd=app)
        (app / "dist/index.html").write_text(PAGE)
    else:
        run(*vite, "build", cwd=app)
    with Server({"/": app / "dist", "/hub": models}) as server:
        yield server.url


@pytest.fixture(scope="module")
def expected(open_app):
    return open_app("transformers", unpacked(TRANSFORMERS_4))("embeddings", None)


@pytest.mark.parametrize(
    ("tool", "mode", "switch", "version"),
    [
        ("webpack", "built", "alias", 4),
        ("webpack", "built", "override", 3),
        ("vite-8", "built", "alias", 3),
        ("vite-8", "development", "alias", 4),
        ("vite-6", "built", "override", 4),
        ("vite-6", "development", "alias", 4),
        ("vite-6", "development", "override", 3),
    ],
)
def test_a_switch(tool, mode, switch, version, dist, models, browser, expected, tmp_path):
    lay_out(tmp_path, dist, TRANSFORMERS_4 if version == 4 else TRANSFORMERS_3, switch)
    with served(tmp_path, tool, mode, models) as url, browser.new_page() as page:
        app = App(page)
        page.goto(url, timeout=0)
        assert_same(app("embeddings", "webgpu"), expected)
    assert not any("/peer/" in address for address in app.requests)
