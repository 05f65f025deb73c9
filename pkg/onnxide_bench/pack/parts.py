"""The programs of a pack. Each part is a tar file in compressed pieces, made once and cached."""

from __future__ import annotations

import gzip
import io
import lzma
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from onnxide_build.archives import read_zip, write_zip
from onnxide_build.assets import dependency_assets
from onnxide_build.cache import cached, files_under
from onnxide_build.dependants import TRANSFORMERS_4, unpacked
from onnxide_build.node import node_modules, runtime_node
from onnxide_build.shell import BuildError, run, say

HOST_PYTHON = "3.12"
CHROMIUM = Path("/usr/lib/chromium")
_PIECE = 16 << 20
"""Pieces share out evenly among loads, and inflate side by side."""

# The Vulkan loader, what NVIDIA's Vulkan driver opens, and one that Node needs.
_LIBRARIES = ["libvulkan.so.1", "libEGL.so.1", "libGLdispatch.so.0", "libatomic.so.1"]
_LIBRARIES += ["libOpenGL.so.0", "libGL.so.1", "libGLX.so.0", "libGLESv2.so.2"]
_NSS_MODULES = ["libsoftokn3.so", "libfreeblpriv3.so", "libnssckbi.so"]
_HOSTS_OWN = re.compile(r"lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so")
_UNUSED = re.compile(r"libVk|libvulkan.*TOC|chrome_200")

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
# The conformance cases come from these versions of onnx and ml_dtypes.
_PYTHON_PACKAGES = ["onnx", "ml_dtypes", "protobuf", "playwright", "greenlet"]


def programs() -> list[Path]:
    """The folder of pieces of each part."""
    parts = [_chromium(), _node(), _libraries(), _assets()]
    parts.append(python_packages("site", [f"{name}=={version(name)}" for name in _PYTHON_PACKAGES]))
    for package, files in _PACKAGE_FILES.items():
        paths = {f"node_modules/{package}/{f}": node_modules() / package / f for f in files}
        parts.append(_copied(re.sub(r"\W+", "-", package).strip("-"), paths))
    return [*parts, _app_packages()]


def _app_packages() -> Path:
    """transformers.js, and what `onnxide/ort` is built on."""
    common, library = node_modules() / "onnxruntime-common", unpacked(TRANSFORMERS_4)
    files = [common / "package.json", *sorted(common.glob("dist/esm/*.js"))]
    paths = {f"node_modules/{file.relative_to(node_modules())}": file for file in files}
    name = "@huggingface/transformers/dist/transformers.web.js"
    return _copied("apps", paths | {f"node_modules/{name}": library / name})


def part(name: str, inputs: Iterable[str | Path], fill: Callable[[Path], object]) -> Path:
    """The cached pieces of what `fill` puts into a folder."""

    def make(folder: Path) -> None:
        say(f"packing {name} (once)")
        stream = io.BytesIO()
        with tempfile.TemporaryDirectory() as scratch:
            fill(Path(scratch))
            with tarfile.open(fileobj=stream, mode="w") as archive:
                for path in files_under(Path(scratch)):
                    archive.add(path, path.relative_to(scratch))
        data = stream.getbuffer()

        def write(start: int) -> None:
            # The branch filter makes x86 code about a tenth smaller.
            filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 1}]
            piece = lzma.compress(data[start : start + _PIECE], filters=filters)
            (folder / f"{folder.name}.{start // _PIECE:03}.xz").write_bytes(piece)

        list(ThreadPoolExecutor(2).map(write, range(0, len(data), _PIECE)))

    return cached(f"pack-{name}", inputs, make)


def _copied(name: str, paths: Mapping[str, Path]) -> Path:
    def fill(folder: Path) -> None:
        for inner, path in paths.items():
            (folder / inner).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / inner)

    stamps = [
        f"{inner} {path.stat().st_size} {path.stat().st_mtime}" for inner, path in paths.items()
    ]
    is_large = sum(path.stat().st_size for path in paths.values()) > 100e6
    return part(name, stamps if is_large else [*paths, *paths.values()], fill)


def _node() -> Path:
    def fill(folder: Path) -> None:
        (folder / "bin").mkdir()
        run("strip", "-o", folder / "bin" / "node", runtime_node())

    return part("node", [run(runtime_node(), "--version")], fill)


def _installed(names: list[str]) -> dict[str, Path]:
    installed = dict(re.findall(r"(\S+) \(libc6,x86-64.*=> (\S+)", run("ldconfig", "-p")))
    if missing := [name for name in names if name not in installed]:
        raise BuildError(
            f"a pack is made on x86-64 Linux with {', '.join(missing)} installed (Debian: "
            "chromium libvulkan1 libegl1 libopengl0 libgl1 libgles2 libatomic1)"
        )
    return {name: Path(installed[name]) for name in names}


def _libraries() -> Path:
    return _copied("libraries", {f"lib/{n}": path for n, path in _installed(_LIBRARIES).items()})


def _chromium() -> Path:
    """Debian's build, and the libraries that it links or opens, which only it is to see."""
    if not CHROMIUM.is_dir():
        raise BuildError(f"a pack takes Debian's chromium package, from {CHROMIUM}")
    libraries = _installed(_NSS_MODULES)
    listing = run("ldd", CHROMIUM / "chromium", *libraries.values())
    libraries |= {name: Path(path) for name, path in re.findall(r"(\S+) => (/\S+)", listing)}
    paths = {f"chromium/lib/{n}": p for n, p in libraries.items() if not _HOSTS_OWN.match(n)}
    for path in files_under(CHROMIUM):
        if not _UNUSED.match(path.name):
            paths[f"chromium/{path.relative_to(CHROMIUM)}"] = path
    return _copied("chromium", paths)


def _assets() -> Path:
    """Pyodide and its packages, inflated so that xz can do better. Unpacking deflates them."""

    def fill(folder: Path) -> None:
        (folder / "stored").mkdir()
        for path in dependency_assets().iterdir():
            stored = folder / "stored" / path.name
            if path.suffix == ".zip":
                write_zip(stored, read_zip(path), compress=False)
            else:
                data = path.read_bytes()
                stored.write_bytes(gzip.decompress(data) if path.suffix == ".tgz" else data)

    return part("assets", [dependency_assets()], fill)


def python_packages(name: str, wanted: list[str]) -> Path:
    """Packages for the host's Python, in the folder `name`."""

    def fill(folder: Path) -> None:
        tags = ("_2_28", "_2_27", "_2_24", "2014", "1")
        options = [f"--platform=manylinux{tag}_x86_64" for tag in tags]
        options += ["--no-deps", "--no-compile", "--only-binary=:all:"]
        options += ["--python-version", HOST_PYTHON, f"--target={folder / name}"]
        run(sys.executable, "-m", "pip", "install", *options, *wanted)
        (folder / name / "playwright/driver/node").unlink(missing_ok=True)  # The pack has one.

    return part(name, [*wanted, HOST_PYTHON], fill)
