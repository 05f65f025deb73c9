"""The offline host's half of a pack: take in a load, build this checkout, run a command.

The host has NumPy, jinja2, onnx and onnxruntime; for tests, pytest and pytest-xdist; and to make
models, torch, torchvision, timm, transformers and onnxscript.
"""

from __future__ import annotations

import gzip
import io
import json
import lzma
import os
import shlex
import shutil
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from onnxide_build.archives import read_zip, write_zip
from onnxide_build.assets import write_own_archive
from onnxide_build.browser import VULKAN_FLAGS
from onnxide_build.cache import cache_root, digest
from onnxide_build.shell import ROOT, WEB, run, say
from onnxide_build.wheels import OWN_SOURCES

HOME = cache_root() / "pack"
_PIECES = HOME / "pieces"
_COLLECTED_FILES = 4

# Of two flags with one name the later counts, so these replace Playwright's.
_BROWSER = """#!/bin/sh
for word; do shift; [ "$word" = --enable-unsafe-webgpu ] || set -- "$@" "$word"; done
LD_LIBRARY_PATH={folder}/lib:$LD_LIBRARY_PATH exec {folder}/chromium "$@" {flags}
"""


def own_archive_name() -> str:
    """A pack's compiled onnxide serves only while the checkout's sources are the same."""
    return f"onnxide-{digest(path for path in OWN_SOURCES.values() if path.exists())}.tgz"


def _take(load: Path) -> list[str]:
    """Keep a load's pieces, and unpack the parts that are now whole. Gives those that are not."""
    for shared in (_PIECES, HOME / "product/assets", HOME / "node_modules/@esbuild"):
        shared.mkdir(parents=True, exist_ok=True)
    for piece in [*load.glob("*.xz"), *load.glob("*.tgz")]:
        if not (_PIECES / piece.name).exists():
            shutil.copy(piece, _PIECES)
    parts = json.loads((load / "parts.json").read_text())
    whole = [part for part in parts if all((_PIECES / name).exists() for name in parts[part])]
    list(ThreadPoolExecutor().map(lambda part: _unpack(part, parts[part]), whole))
    return [part for part in parts if part not in whole]


def _unpack(part: str, pieces: list[str]) -> None:
    if (stamp := _PIECES / f"{part}.done").exists():
        return
    pool = ThreadPoolExecutor()
    data = b"".join(pool.map(lambda name: lzma.decompress((_PIECES / name).read_bytes()), pieces))
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(HOME, filter="data")
    if part.startswith("pack-assets"):
        list(pool.map(_deflate, (HOME / "stored").iterdir()))
    stamp.touch()


def _deflate(path: Path) -> None:
    asset = HOME / "product" / "assets" / path.name
    if path.suffix == ".zip":
        write_zip(asset, read_zip(path))
    else:
        data = path.read_bytes()
        asset.write_bytes(gzip.compress(data, 6) if path.suffix == ".tgz" else data)


def _collect(folder: Path, number: int) -> None:
    entries = sorted(path for path in (HOME / "shelf").glob("[!.]*") if path.is_dir())
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(folder / f"shelf-{number}.tar.xz", "w:xz", preset=1) as archive:
        for entry in entries[number::_COLLECTED_FILES]:
            archive.add(entry, entry.name)


def _build(*, keeps_plans: bool) -> None:
    product, web = HOME / "product", HOME / "web"
    if (compiled := _PIECES / own_archive_name()).exists():
        shutil.copyfile(compiled, product / "assets" / "onnxide.tgz")
    else:
        say("onnxide runs from source, and so starts and traces more slowly than a release")
        write_own_archive(product / "assets" / "onnxide.tgz", compiled=False)
    for source in (WEB, ROOT / "templates"):
        shutil.rmtree(HOME / source.name, ignore_errors=True)
        shutil.copytree(source, HOME / source.name, ignore=shutil.ignore_patterns("node_modules"))
    run("node", "bundle.mjs", product, *["--fixed"] * keeps_plans, cwd=web)
    esbuild = HOME / "node_modules" / "@esbuild" / "linux-x64" / "bin" / "esbuild"
    options = ["--bundle", "--minify", "--format=esm", f"--outfile={product / 'plan.mjs'}"]
    run(esbuild, "plan/index.js", *options, cwd=web)
    options = ["--bundle", "--format=esm", f"--outfile={product / 'ort.mjs'}"]
    run(esbuild, "ort/index.js", *options, cwd=web)


def _prepend(variable: str, *folders: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [*map(str, folders), os.getenv(variable)]))


def _use_programs() -> None:
    _prepend("PATH", HOME / "bin")
    _prepend("LD_LIBRARY_PATH", HOME / "lib")
    _prepend("PYTHONPATH", ROOT, HOME / "site")
    browser, folder = HOME / "bin" / "chromium", shlex.quote(str(HOME / "chromium"))
    browser.write_text(_BROWSER.format(folder=folder, flags=shlex.join(VULKAN_FLAGS)))
    browser.chmod(0o755)
    os.environ["ONNXIDE_BROWSER"] = str(browser)
    os.environ["ONNXIDE_NODE"] = os.environ["PLAYWRIGHT_NODEJS_PATH"] = str(HOME / "bin" / "node")
    os.environ["ONNXIDE_NODE_MODULES"] = str(HOME / "node_modules")
    os.environ["ONNXIDE_BUILD"] = str(HOME / "product")


def main(load: str, verb: str, *arguments: str) -> None:
    start = time.monotonic()
    missing = _take(Path(load))
    if verb == "take":
        return say(f"still to come: {', '.join(missing) or 'nothing'}")
    if verb == "collect":
        list(ThreadPoolExecutor().map(partial(_collect, Path(*arguments)), range(_COLLECTED_FILES)))
        return None
    os.environ |= {"ONNXIDE_PACK": str(HOME), "ONNXIDE_MODELS": str(HOME / "models")}
    if verb != "prepare":
        if missing:
            sys.exit(f"take the other loads first; they hold {', '.join(missing)}")
        _use_programs()
        _build(keeps_plans=verb == "bench")  # Tests count traces, which a kept plan saves.
    say(f"ready in {time.monotonic() - start:.1f} s")
    python = [sys.executable, "-u", "-m"]
    command = {
        "prepare": [*python, "onnxide_bench", "--prepare"],
        "bench": [*python, "onnxide_bench", "--time-limit", "60"],
        "pytest": [*python, "pytest", "-q", "-n", str((os.cpu_count() or 1) // 2)],
        "exec": [],
    }[verb] + list(arguments)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
