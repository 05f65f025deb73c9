"""The recipes of docs/other-notebooks.md, in sites that JupyterLite and marimo built themselves."""

import json
import os
import re
import shutil
import sys
import textwrap
from urllib.parse import urlencode

import pytest

from onnxide_build.dependants import unpacked
from onnxide_build.environments import packages
from onnxide_build.node import node_modules
from onnxide_build.server import Server
from onnxide_build.shell import ROOT, run
from onnxide_build.wheels import build_wheel, pinned_wheels
from tests.packaging.distribution import assemble, download, without_c

pytestmark = [pytest.mark.slow, pytest.mark.runtimes("chromium")]

# It follows each recipe, which has made `session` from `model`.
CHECK = """
import numpy as np
import onnxide.compat

x = np.array([[1, 2, 3], [-4, 5, -6]], np.float32)
y = (await session.run({"x": x}))["y"]
assert all(node.place == "gpu" for node in session.placement())
onnxide.compat.install()
import onnxruntime

assert (onnxruntime.InferenceSession(model).run(None, {"x": x})[0] == y).all()
verdict = "RESULT" + f": {y.ravel().tolist()}"
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))


def recipe(heading):
    section = (ROOT / "docs" / "other-notebooks.md").read_text().split(f"## {heading}\n")[1]
    return re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]


def assert_shows(browser, server, path, expected):
    """The page has nothing but `server`: every other address fails."""
    with browser.new_context() as context:
        context.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
        page = context.new_page()
        page.on("console", lambda line: print(line.text[:2000]))
        page.goto(server.url + path, timeout=300_000)
        ending = page.get_by_text(re.compile(r"RESULT: |Traceback|Error\b"))
        ending.first.wait_for(timeout=600_000)
        shown = page.inner_text("body")
        assert f"RESULT: {expected}" in shown, shown
        page.get_by_text("MatMul").first.wait_for(timeout=60_000)  # The placement's table.


def test_jupyterlite(browser, wheel, small_model, expected, tmp_path):
    tools = packages("jupyterlite-core==0.8.8", "jupyterlite-pyodide-kernel==0.8.8")
    (kernel,) = tools.glob("share/jupyter/labextensions/@jupyterlite/*")
    pyodide = assemble(node_modules() / "pyodide", tmp_path / "pyodide", ["ipython", "jedi"])
    site = tmp_path / "site"
    (site / "pypi").mkdir(parents=True)
    # The last two would come from PyPI.
    for path in (wheel, pinned_wheels()["onnx"], download("comm==0.2.3")["comm"]):
        shutil.copy(path, site / "pypi")
    local = {"pyodideUrl": "/pyodide/pyodide.mjs", "disablePyPIFallback": True}
    settings = {"litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": local}}
    (site / "jupyter-lite.json").write_text(json.dumps({"jupyter-config-data": settings}))
    options = ("--apps=repl", "--no-sourcemaps", f"--LiteBuildConfig.federated_extensions={kernel}")
    env = {**os.environ, "PYTHONPATH": str(tools)}
    run(sys.executable, "-m", "jupyterlite_core", "build", *options, cwd=site, env=env)

    upload = f"_ = open('model.onnx', 'wb').write({small_model.SerializeToString()!r})"
    cells = [upload, recipe("JupyterLite") + CHECK + "print(verdict)\nsession.placement()"]
    query = urlencode({"kernel": "python", "code": cells}, doseq=True)
    with Server({"/": site / "_output", "/pyodide": pyodide}) as server:
        assert_shows(browser, server, f"/repl/index.html?{query}", expected)


def test_marimo(browser, wheel, small_model, expected, tmp_path):
    # Its own host has a lock file with these added, and marimo-base in place of its PyPI wheel.
    added = download(
        *("marimo==0.26.1", "msgspec==0.22.0", "markdown==3.10", "pymdown-extensions==10.21.2"),
        *("tomlkit==0.13.3", "itsdangerous==2.2.0"),
    )
    added["marimo-base"] = without_c(added.pop("marimo"), tmp_path, (".py", ".json", ".html"))
    added["pyyaml"] = without_c(download("pyyaml==6.0.3", platform="win_amd64")["pyyaml"], tmp_path)
    added["onnx"] = pinned_wheels()["onnx"]
    depends = {
        "marimo-base": ["pyyaml", "tomlkit", "itsdangerous"],
        "onnx": ["numpy", "protobuf", "ml-dtypes", "typing-extensions"],
    }
    locked = ["docutils", "jedi", "narwhals", "packaging", "pygments", "pyodide-http"]
    core = unpacked("pyodide@314.0.0") / "pyodide"
    pyodide = assemble(core, tmp_path / "pyodide", locked, added, depends)

    (tmp_path / "public").mkdir()
    shutil.copy(wheel, tmp_path / "public")
    (tmp_path / "public" / "model.onnx").write_bytes(small_model.SerializeToString())
    cell = recipe("marimo") + CHECK + "mo.vstack([verdict, session.placement()])\n"
    head = "import marimo\n\napp = marimo.App()\n\n\n@app.cell\nasync def _():\n"
    (tmp_path / "notebook.py").write_text(head + textwrap.indent(cell + "return\n", "    "))
    env = {**os.environ, "PYTHONPATH": str(packages("marimo==0.26.1"))}
    env |= {"MARIMO_PYODIDE_LOCK_FILE": str(pyodide / "pyodide-lock.json")}
    env |= {"MARIMO_SERVER_SKIP_UPDATE_CHECK": "1", "XDG_CONFIG_HOME": str(tmp_path)}
    env["PATH"] = f"{packages('uv==0.13.15') / 'bin'}{os.pathsep}{env['PATH']}"
    export = ("export", "html-wasm", "notebook.py", "--output=site", "--no-sandbox")
    run(sys.executable, "-m", "marimo", *export, cwd=tmp_path, env=env)

    with Server({"/": tmp_path / "site", "/pyodide": pyodide}) as server:
        page, base = tmp_path / "site" / "index.html", f"{server.url}/pyodide/"
        local = (
            f'data-pyodide-index-url="{base}" data-pyodide-lockfile-url="{base}pyodide-lock.json"'
        )
        page.write_text(page.read_text().replace("<marimo-wasm ", f"<marimo-wasm {local} "))
        assert_shows(browser, server, "/index.html", expected)
