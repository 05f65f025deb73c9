"""A pack for a Linux GPU host with no network: all that a checkout lacks there.

Each part is compressed once and cached. onnxide itself is built from the checkout on that host.
"""

import gzip
import lzma
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from onnxide_build.archives import read_zip, write_zip
from onnxide_build.assets import dependency_assets, write_own_archive
from onnxide_build.cache import cached, files_under
from onnxide_build.node import node_modules, runtime_node
from onnxide_build.shell import BuildError, run, say
from tests.bench import jobs, weights
from tests.bench.unpack import own_archive_name
from tests.models.catalogue import MODELS

HERE = Path(__file__).parent
HOST_PYTHON = "3.12"

# The Vulkan loader, what NVIDIA's Vulkan driver opens, and one that Node needs.
_LIBRARIES = ["libvulkan.so.1", "libEGL.so.1", "libGLdispatch.so.0", "libatomic.so.1"]
_LIBRARIES += ["libOpenGL.so.0", "libGL.so.1", "libGLX.so.0", "libGLESv2.so.2"]

_PACKAGE_FILES = {
    "webgpu": ["package.json", "index.js", "dist/linux-x64/dawn.node"],
    "onnxruntime-web": [
        "package.json",
        "dist/ort.webgpu.bundle.min.mjs",
        "dist/ort-wasm-simd-threaded.asyncify.wasm",
    ],
    "esbuild": ["package.json", "lib/main.js"],
    "@esbuild/linux-x64": ["package.json", "bin/esbuild"],
    "pyodide": ["package.json", "pyodide-lock.json"],
}

_RUN = """#!/bin/sh
# From the root of a checkout: run.sh bench [ARGUMENT...] | pytest [ARGUMENT...] | exec COMMAND...
PYTHONPATH="$PWD/pkg" exec python3 -u -m tests.bench.unpack "$(dirname "$0")" "$@"
"""


def pack(cases, target):
    parts = {"node": _node(), "libraries": _libraries(), "assets": _assets(), "site": _site()}
    for package, files in _PACKAGE_FILES.items():
        paths = {f"node_modules/{package}/{f}": node_modules() / package / f for f in files}
        name = re.sub(r"\W+", "-", package).strip("-")
        parts[name] = _copied(name, paths, machine_code=package != "onnxruntime-web")
    parts["cases"] = _cases(cases)
    target.mkdir(parents=True, exist_ok=True)
    for old in [*target.glob("*.tar.xz"), *target.glob("onnxide-*.tgz")]:
        old.unlink()
    for name, path in parts.items():
        shutil.copyfile(path, target / f"{name}.tar.xz")
    try:
        write_own_archive(target / own_archive_name(), compiled=True)
    except BuildError as error:
        say(f"the host will run onnxide from source, which starts more slowly: {error}")
    (target / "run.sh").write_text(_RUN)
    (target / "run.sh").chmod(0o755)
    say(f"packed {sum(path.stat().st_size for path in target.iterdir()) / 1e6:.1f} MB in {target}")


def _part(name, inputs, fill, machine_code=False):
    """The cached .tar.xz of what `fill` puts into a folder."""

    def make(folder):
        say(f"packing {name} (once)")
        # The branch filter makes x86 code about a tenth smaller.
        filters = [{"id": lzma.FILTER_X86}] * machine_code
        filters.append({"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 1 << 25})
        with (
            tempfile.TemporaryDirectory() as scratch,
            lzma.open(folder / "part.tar.xz", "wb", filters=filters) as stream,
            tarfile.open(fileobj=stream, mode="w") as archive,
        ):
            fill(Path(scratch))
            for path in files_under(Path(scratch)):
                archive.add(path, path.relative_to(scratch))

    return cached(f"pack-{name}", inputs, make) / "part.tar.xz"


def _copied(name, paths, machine_code=True):
    def fill(folder):
        for inner, path in paths.items():
            (folder / inner).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / inner)

    return _part(name, [*paths, *paths.values()], fill, machine_code)


def _node():
    def fill(folder):
        (folder / "bin").mkdir()
        run("strip", "-o", folder / "bin" / "node", runtime_node())

    return _part("node", [run(runtime_node(), "--version")], fill, machine_code=True)


def _libraries():
    installed = dict(re.findall(r"(\S+) \(libc6,x86-64.*=> (\S+)", run("ldconfig", "-p")))
    if missing := [name for name in _LIBRARIES if name not in installed]:
        raise BuildError(
            f"a pack is made on x86-64 Linux with {', '.join(missing)} installed (Debian: "
            "libvulkan1 libegl1 libopengl0 libgl1 libgles2 libatomic1)"
        )
    return _copied("libraries", {f"lib/{name}": Path(installed[name]) for name in _LIBRARIES})


def _assets():
    """Pyodide and its packages, inflated so that xz can do better. Unpacking deflates them."""

    def fill(folder):
        (folder / "stored").mkdir()
        for path in dependency_assets().iterdir():
            stored = folder / "stored" / path.name
            if path.suffix == ".zip":
                write_zip(stored, read_zip(path), compress=False)
            else:
                data = path.read_bytes()
                stored.write_bytes(gzip.decompress(data) if path.suffix == ".tgz" else data)

    return _part("assets", [dependency_assets()], fill)


def _site():
    """These versions of onnx and ml_dtypes for the host: the conformance cases come from them."""
    import ml_dtypes
    import onnx

    wanted = [f"onnx=={onnx.__version__}", f"ml_dtypes=={ml_dtypes.__version__}", "protobuf"]

    def fill(folder):
        platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("_2_28", "_2_27", "2014")]
        options = ["--no-deps", "--no-compile", "--only-binary=:all:", *platforms]
        options += ["--python-version", HOST_PYTHON, "--target", folder / "site"]
        run(sys.executable, "-m", "pip", "install", *options, *wanted)

    return _part("site", [*wanted, HOST_PYTHON], fill, machine_code=True)


def _hollow_model(name):
    path = MODELS[name].path()
    stamp = f"{path}:{path.stat().st_mtime_ns}"
    recipe = [stamp, HERE / "weights.py"]
    return cached(f"hollow-{name}", recipe, lambda folder: weights.hollow_model(path, folder))


def _hollow_job(case):
    """The job without its large feeds, and the oracle's result once all has been redrawn."""
    with tempfile.TemporaryDirectory() as scratch:
        job, redrawn = Path(scratch, case.name), Path(scratch, "redrawn")
        model = jobs.write_job(case, job)
        source = _hollow_model(case.model) if isinstance(case.model, str) else None

        def make(folder):
            say(f"running {case.name} with redrawn weights (once)")
            data = (job / "feeds.bin").read_bytes()
            feeds = [feed for each in jobs.read_job(job)["feeds"] for feed in each.values()]
            arrays = [np.frombuffer(data, f["type"], f["size"], f["offset"]) for f in feeds]
            offsets = [feed["offset"] for feed in feeds]
            weights.hollow(data, zip(offsets, arrays), folder / "feeds.bin")
            shutil.copy(job / "job.json", folder)
            if source:
                weights.refill_folder(source, redrawn)
            else:
                weights.hollow_model(model, folder)
            weights.refill_folder(folder, redrawn)
            jobs.write_expected(redrawn, redrawn / "model.onnx")
            shutil.copy(redrawn / "expected.npz", folder)

        return cached(f"job-{case.name}", [job, str(source), HERE / "weights.py"], make)


def _cases(cases):
    folders = {f"hollow/jobs/{case.name}": _hollow_job(case) for case in cases}
    for name in {case.model for case in cases if isinstance(case.model, str)}:
        folders[f"hollow/models/{name}"] = _hollow_model(name)

    def fill(folder):
        for inner, source in folders.items():
            shutil.copytree(source, folder / inner)

    return _part("cases", sorted(map(str, folders.values())), fill)
