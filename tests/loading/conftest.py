import json
import subprocess
from pathlib import Path

import pytest

from onnxide_build.node import node_modules, runtime_node
from onnxide_build.server import Server
from tests.loading import plans
from tests.loading.host import Host

WEB = Path(__file__).parents[2] / "web"


@pytest.fixture
def host():
    with Host() as server:
        yield server


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the minified executor, and no Python anywhere."""
    folder = tmp_path_factory.mktemp("site")
    node_modules()
    options = {"entryPoints": ["plan/index.js"], "outfile": str(folder / "plan.mjs")}
    options |= {"bundle": True, "minify": True, "format": "esm"}
    script = f"require('esbuild').buildSync({json.dumps(options)})"
    subprocess.run([runtime_node(), "--input-type=commonjs", "-e", script], cwd=WEB, check=True)
    (folder / "index.html").write_text(plans.PAGE)
    return folder


@pytest.fixture(scope="module")
def page(browser, site):
    with Server({"/": site}) as server:
        page = browser.new_page()
        page.goto(server.url)
        page.wait_for_function("Boolean(window.loadPlan)")
        yield plans.PlanPage(page)
