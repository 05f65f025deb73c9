"""Pyodide's full distribution, as far as npm and PyPI have its parts."""

import hashlib
import json
import shutil
import sys

from packaging.utils import canonicalize_name

from onnxide_build.archives import read_zip
from onnxide_build.assets import STAND_IN
from onnxide_build.cache import cached
from onnxide_build.shell import run
from onnxide_build.wheels import PYTHON_VERSION, stock_wheels
from tests.packaging.wheels import pure_wheel


def download(*wanted, platform="pyemscripten_2026_0_wasm32"):
    """The wheels of these requirements alone, by name."""

    def fetch(folder):
        options = ("--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder)
        target = ("--platform", platform, "--python-version", PYTHON_VERSION)
        run(sys.executable, "-m", "pip", "download", *options, *target, *wanted)

    wheels = cached("wheels", [platform, *wanted], fetch).glob("*.whl")
    return {canonicalize_name(path.name.split("-")[0]): path for path in wheels}


def without_c(wheel, folder, endings=(".py",)):
    """For a package whose extension module is only a speed-up."""
    name, version = wheel.name.split("-")[:2]
    sources = {path: data for path, data in read_zip(wheel).items() if path.endswith(endings)}
    return pure_wheel(folder, name, version, sources)


def assemble(core, folder, locked, added=None, depends=None):
    """npm's Pyodide, `core`, with what onnxide needs, the packages `locked` and the wheels `added`.

    `locked` come at the versions of Pyodide's lock file. NumPy is newer than there and ml_dtypes
    is a stand-in, as PyPI has no WebAssembly wheel of either. onnx is no part of it.
    """
    shutil.copytree(core, folder)
    lock = json.loads((folder / "pyodide-lock.json").read_text())
    entries, names = lock["packages"], list(locked)
    for name in names:
        names += {*map(canonicalize_name, entries[name]["depends"])} - {*names}
    wheels = download(*(f"{name}=={entries[name]['version']}" for name in sorted(names)))
    wheels |= {canonicalize_name(name): path for name, path in stock_wheels().items()}
    del wheels["onnx"]
    wheels["markupsafe"] = without_c(wheels["markupsafe"], folder)
    stand_in = {STAND_IN.name: STAND_IN.read_bytes()}
    wheels["ml-dtypes"] = pure_wheel(folder, "ml_dtypes", "0.5.4", stand_in)
    lock["packages"] = {}
    for name, path in (wheels | (added or {})).items():
        (folder / path.name).write_bytes(content := path.read_bytes())
        new = {"name": name, "imports": [], "depends": (depends or {}).get(name, [])}
        lock["packages"][name] = entries.get(name, entries["six"] | new) | {
            "file_name": path.name,
            "version": path.name.split("-")[1],
            "sha256": hashlib.sha256(content).hexdigest(),
        }
    (folder / "pyodide-lock.json").write_text(json.dumps(lock))
    return folder
