"""The npm tarball in Next.js, and hoisted under an older Vite."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from onnxide_build.cache import cached
from onnxide_build.node import program
from onnxide_build.server import Server
from onnxide_build.shell import run
from tests.packaging import live

pytestmark = [pytest.mark.runtimes("chromium"), pytest.mark.slow]

HERE = Path(__file__).parent
FRAMEWORKS = HERE / "frameworks"


@pytest.fixture
def root(dist, tmp_path):
    """A folder whose node_modules has onnxide and the frameworks."""
    manifests = [FRAMEWORKS / "package.json", FRAMEWORKS / "package-lock.json"]

    def install(folder):
        for manifest in manifests:
            shutil.copy(manifest, folder)
        run(program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)

    def link_or_copy(source, target):
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)

    # Turbopack follows no symbolic link out of a project.
    installed, modules = cached("frameworks", manifests, install), tmp_path / "node_modules"
    shutil.copytree(installed / "node_modules", modules, symlinks=True, copy_function=link_or_copy)
    live.unpack(dist, modules).rename(modules / "onnxide")
    yield tmp_path
    shutil.rmtree(modules)


def put_model(app, model):
    (app / "public").mkdir()
    (app / "public" / "model.onnx").write_bytes(model.SerializeToString())


def outcome(browser, url):
    """The page's result. It has to come from one worker, with no error on the way."""
    with browser.new_page() as page:
        problems, workers = [], []
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("worker", lambda worker: workers.append(worker.url))
        page.goto(url)
        page.wait_for_function("'result' in globalThis")
        result = page.evaluate("result")
    assert (problems, len(workers)) == ([], 1)
    return result["values"], result["saved"]


@pytest.mark.parametrize("bundler", ["turbopack", "webpack"])
def test_a_static_export_of_next_under_a_base_path(root, bundler, small_model, expected, browser):
    shutil.copytree(FRAMEWORKS / "next", root, dirs_exist_ok=True)
    shutil.copy(FRAMEWORKS / "package.json", root)
    put_model(root, small_model)
    command = (program("node"), root / "node_modules/next/dist/bin/next", "build", f"--{bundler}")
    printed = run(*command, cwd=root, env={**os.environ, "NEXT_TELEMETRY_DISABLED": "1"})
    assert "warning" not in printed.lower()
    with Server({"/sub/path": root / "out"}) as server:
        assert outcome(browser, f"{server.url}/sub/path/") == (expected, expected)


def test_vite_6_in_development_in_a_monorepo(root, small_model, expected, browser):
    app = root / "apps" / "site"
    shutil.copytree(HERE / "app", app)
    put_model(app, small_model)
    (root / "package.json").write_text(json.dumps({"private": True, "workspaces": ["apps/*"]}))
    (app / "package.json").write_text('{"name": "site", "type": "module"}')
    command = [program("node"), root / "node_modules/vite/bin/vite.js", "--base", "/base/"]
    command += ["--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, cwd=app, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as vite:
        try:
            lines = (re.sub(r"\x1b\[\d+m", "", line.decode()) for line in vite.stdout)
            url = next(filter(None, (re.search(r"http://\S+", line) for line in lines)))[0]
            assert outcome(browser, url) == (expected, expected)
        finally:
            vite.kill()
