"""The wheel, installed by pip and by micropip outside the checkout."""

import copy
import email
import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from onnxide_build.archives import read_zip
from onnxide_build.assets import STAND_IN
from onnxide_build.node import node_modules
from onnxide_build.server import Server
from onnxide_build.shell import ROOT, run
from onnxide_build.wheels import pinned_wheels, stock_wheels
from tests.packaging.wheels import pure_wheel

pytestmark = pytest.mark.runtimes("chromium")


@pytest.fixture(scope="module")
def wheel(dist):
    return next(dist.glob("onnxide-*.whl"))


@pytest.fixture(scope="module")
def stock_lock():
    return json.loads((node_modules() / "pyodide" / "pyodide-lock.json").read_text())


def requirements_of(wheel):
    files = read_zip(wheel)
    metadata = next(data for name, data in files.items() if name.endswith("-info/METADATA"))
    listed = email.message_from_bytes(metadata).get_all("Requires-Dist")
    return [item for item in map(Requirement, listed) if item.marker is None]


def test_it_holds_the_package_and_nothing_else(wheel):
    names = set(read_zip(wheel))
    assert {name.split("/")[0].split("-")[0] for name in names} == {"onnxide"}
    assert {"onnxide/web/bridge/bridge.js", "onnxide/py.typed"} <= names
    templates = [path for path in (ROOT / "templates").rglob("*") if path.is_file()]
    assert {f"onnxide/{path.relative_to(ROOT).as_posix()}" for path in templates} <= names


def test_requirements_admit_what_a_stock_pyodide_brings(wheel, stock_lock):
    wanted = requirements_of(wheel) + requirements_of(pinned_wheels()["onnx"])
    stock = {name: package["version"] for name, package in stock_lock["packages"].items()}
    brought = [item for item in wanted if canonicalize_name(item.name) in stock]
    assert {"numpy", "jinja2", "protobuf", "ml_dtypes"} <= {item.name for item in brought}
    assert [
        item for item in brought if stock[canonicalize_name(item.name)] not in item.specifier
    ] == []


@pytest.mark.parametrize("origin", ["file", "git"])
def test_pip_installs_it_without_node(origin, wheel, small_model, tmp_path):
    target, programs = tmp_path / "site", tmp_path / "bin"
    programs.mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    environment = {**os.environ, "PATH": str(programs), "PYTHONPATH": str(target)}
    source = wheel if origin == "file" else f"git+{commit_sources(tmp_path / 'clone').as_uri()}"
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--no-compile")
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        *options,
        "--target",
        target,
        source,
        env=environment,
    )
    assert [name for name in read_zip(wheel) if not (target / name).is_file()] == []

    # CPython has no WebGPU. Exporting a plan reads the model and renders every shader.
    (tmp_path / "model.onnx").write_bytes(small_model.SerializeToString())
    before = set(tmp_path.iterdir())
    run(sys.executable, "-m", "onnxide", "export", "model.onnx", cwd=tmp_path, env=environment)
    assert set(tmp_path.iterdir()) > before


def commit_sources(folder):
    """A repository of the checkout as it is now, committed or not."""
    ignored = shutil.ignore_patterns(".*", "dist", "node_modules", "__pycache__", "tests")
    shutil.copytree(ROOT, folder, ignore=ignored)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for words in ("init", "add .", "commit --no-gpg-sign --message sources"):
        run(*git, *words.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def stock_site(wheel, stock_lock, small_model, tmp_path_factory):
    """An unchanged Pyodide, with local copies of what its CDN and PyPI would serve.

    PyPI has no WebAssembly wheel of ml_dtypes, nor of NumPy at the stock version. All else is at
    the version in Pyodide's own lock file, which differs only in where those files are.
    """
    site = tmp_path_factory.mktemp("stock")
    shutil.copytree(Path(__file__).parent / "stock", site, dirs_exist_ok=True)
    (site / "model.onnx").write_bytes(small_model.SerializeToString())
    packages = site / "packages"
    packages.mkdir()
    pinned = {name: Path(shutil.copy(path, packages)) for name, path in stock_wheels().items()}
    markupsafe = {n: data for n, data in read_zip(pinned["markupsafe"]).items() if ".py" in n[-3:]}
    pinned["markupsafe"] = pure_wheel(packages, "markupsafe", "3.0.3", markupsafe)
    stand_in = {STAND_IN.name: STAND_IN.read_bytes()}
    pinned["ml_dtypes"] = pure_wheel(packages, "ml_dtypes", "0.5.4", stand_in)

    # As with the real thing, onnx comes from the package index, and the rest by the lock file.
    onnx = pinned.pop("onnx")
    (site / "simple" / "onnx").mkdir(parents=True)
    lock = copy.deepcopy(stock_lock)
    for name, path in pinned.items():
        (site / "simple" / canonicalize_name(name)).mkdir()
        (site / "simple" / canonicalize_name(name) / "index.html").write_text("<!doctype html>")
        entry = lock["packages"][canonicalize_name(name)]
        assert name == "numpy" or path.name.split("-")[1] == entry["version"]
        entry |= {"file_name": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    (packages / "pyodide-lock.json").write_text(json.dumps(lock))

    with Server(
        {"/": site, "/pyodide": node_modules() / "pyodide", "/dist": wheel.parent}
    ) as server:
        link = f'<a href="{server.url}/packages/{onnx.name}">{onnx.name}</a>'
        (site / "simple" / "onnx" / "index.html").write_text(link)
        links = {"wheel": f"{server.url}/dist/{wheel.name}", "index": f"{server.url}/simple"}
        (site / "links.json").write_text(json.dumps(links))
        yield server.url


@pytest.mark.parametrize("place", ["page", "worker"])
def test_micropip_installs_it_in_a_stock_pyodide(place, stock_site, visit, expected):
    assert visit(f"{stock_site}/?{place}") == expected
