"""The npm tarball, installed outside the checkout and used as an app would use it."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from onnxide_build.node import node_modules, program
from onnxide_build.server import Server
from onnxide_build.shell import run

pytestmark = pytest.mark.runtimes("chromium")

APP = Path(__file__).parent / "app"
POLICY = {"Content-Security-Policy": "default-src 'self' 'wasm-unsafe-eval'; img-src data:"}


def tool(script):
    return program("node"), node_modules() / script


@pytest.fixture(scope="module")
def app(dist, small_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    shutil.copytree(APP, folder, dirs_exist_ok=True)
    (folder / "package.json").write_text('{"private": true, "type": "module"}')
    (folder / "public").mkdir()
    (folder / "public" / "model.onnx").write_bytes(small_model.SerializeToString())
    tarball = next(dist.glob("onnxide-*.tgz"))
    run(program("npm"), "install", "--offline", "--no-audit", "--no-fund", tarball, cwd=folder)
    return folder


@pytest.fixture
def right(expected):
    return {"dims": [2, 4], "values": expected, "saved": expected, "isolated": False}


@pytest.fixture
def plain_site(app, tmp_path):
    """The app with no bundler, under a sub-path: mounts for a `Server`."""
    script = (APP / "main.js").read_text()
    script = script.replace('"onnxide"', '"./vendor/onnxide.mjs"')
    script = script.replace('"onnxide/plan"', '"./vendor/plan.mjs"')
    (tmp_path / "main.js").write_text(script)
    shutil.copy(APP / "index.html", tmp_path)
    shutil.copy(app / "public" / "model.onnx", tmp_path)
    return {"/site": tmp_path, "/site/vendor": app / "node_modules" / "onnxide"}


@pytest.mark.slow
def test_script_tag_under_a_strict_policy(plain_site, visit, right):
    with Server(plain_site, headers=POLICY) as server:
        assert visit(f"{server.url}/site/") == right


def test_vite_build_under_a_strict_policy(app, visit, right):
    run(*tool("vite/bin/vite.js"), "build", "--base", "/sub/path/", cwd=app)
    with Server({"/sub/path": app / "dist"}, headers=POLICY) as server:
        assert visit(f"{server.url}/sub/path/") == right


@pytest.mark.slow
def test_vite_dev(app, visit, right):
    command = [*tool("vite/bin/vite.js"), "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, cwd=app, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as vite:
        try:
            lines = (re.sub(r"\x1b\[\d+m", "", line.decode()) for line in vite.stdout)
            url = next(filter(None, (re.search(r"http://\S+", line) for line in lines)))[0]
            assert visit(url) == right
        finally:
            vite.kill()


@pytest.mark.parametrize(
    ("missing", "policy", "reason"),
    [
        ("pyodide.asm.wasm", {}, "pyodide.asm.wasm gave HTTP 404"),
        ("numpy.tgz", {}, "numpy.tgz gave HTTP 404"),
        ("nothing", {"Content-Security-Policy": "default-src 'self'"}, "wasm-unsafe-eval"),
    ],
)
def test_a_bad_deployment_says_what_is_wrong(plain_site, browser, missing, policy, reason):
    mounts = {**plain_site, f"/site/vendor/assets/{missing}": APP / "absent"}
    with Server(mounts, headers=policy) as server, browser.new_page() as page:
        page.goto(f"{server.url}/site/")
        code, message = page.evaluate("result.catch((error) => [error.code, error.message])")
    assert code == "load"
    assert reason in message


def refuse_unless_blocking(route):
    route.continue_() if route.request.resource_type == "xhr" else route.abort()


@pytest.mark.parametrize("background", ["arrives", "fails"])
@pytest.mark.slow
def test_python_starts_without_the_seldom_used_packages(plain_site, browser, background):
    mounts = {**plain_site, "/site/vendor/assets/numpy-extras.tgz": APP / "absent"}
    with Server(mounts, headers=POLICY) as server, browser.new_page() as page:
        finished = set()
        page.on("requestfinished", lambda request: finished.add(request.url.rpartition("/")[2]))
        if background == "fails":
            page.route(re.compile(r"(onnx|extras)\.tgz"), refuse_unless_blocking)
        # Python in the page, so that the test can import in it.
        script = mounts["/site"] / "main.js"
        first = 'import { python } from "./vendor/onnxide.mjs";\npython();\n'
        script.write_text(first + script.read_text())
        page.goto(f"{server.url}/site/")
        page.evaluate("result")
        if background == "arrives":
            while not {"onnx.tgz", "library-extras.tgz"} <= finished:
                page.wait_for_event("requestfinished")
            page.context.set_offline(True)

        def python(code):
            start = "(await import('./vendor/onnxide.mjs')).python()"
            return page.evaluate(f"async (code) => (await {start}).runPython(code)", code)

        assert python("import onnx; onnx.defs.get_schema('Add').name") == "Add"
        assert python("b'\\x80'.decode('cp1252')") == "\N{EURO SIGN}"
        assert python("import logging.handlers, xml.dom; xml.dom.Node.TEXT_NODE") == 3
        page.context.set_offline(False)
        failing = (
            "import onnxide\ntry: import numpy.fft\nexcept onnxide.LoadError as e: x = e\nstr(x)"
        )
        assert re.search(
            "numpy.fft is downloaded .*numpy-extras.tgz gave HTTP 404", python(failing)
        )


def test_types(app):
    options = ("--noEmit", "--strict", "--target", "esnext", "--module", "nodenext")
    run(*tool("typescript/bin/tsc"), *options, "typed.ts", cwd=app)
