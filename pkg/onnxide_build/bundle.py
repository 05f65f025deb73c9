"""dist/, and the quicker build that tests run."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from pathlib import Path

from onnxide_build import notices
from onnxide_build.assets import dependency_assets, write_own_archive
from onnxide_build.cache import digest, fresh
from onnxide_build.environments import build_python, project_version
from onnxide_build.node import node_modules, program
from onnxide_build.shell import ROOT, WEB, run, say
from onnxide_build.wheels import build_wheel, micropip_wheel

_STAMPS = ROOT / ".build"


def _source_key() -> str:
    web = sorted(path for path in WEB.iterdir() if path.name != "node_modules")
    sources = [ROOT / name for name in ("pyproject.toml", "README.md", "pkg", "templates")]
    return digest([str(dependency_assets()), *filter(Path.exists, [*sources, *web])])


def _write_runtime(folder: Path, *, release: bool) -> None:
    """onnxide.mjs and its assets."""
    node_modules(dev=False)
    shutil.copytree(dependency_assets(), folder / "assets")
    write_own_archive(folder / "assets" / "onnxide.tgz", compiled=release)
    flags = ["--release"] if release else []
    printed = run(program("node"), WEB / "bundle.mjs", folder, *flags, cwd=WEB)
    if release:
        packages = json.loads(printed.splitlines()[-1])
        notices.write_notices(folder / notices.NAME, map(Path, packages))


def _write_examples(folder: Path) -> None:
    """Pages that are served as they are written, and their model."""
    shutil.copytree(WEB / "examples", folder)
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "pkg")}
    run(build_python(), "-m", "onnxide_build.ink", folder / "ink.onnx", env=environment)


def _pack_for_npm(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch, "package")
        shutil.copytree(WEB / "npm", package)
        shutil.copytree(folder / "assets", package / "assets")
        shutil.copy(folder / notices.NAME, package)
        for module in folder.glob("*.mjs"):
            shutil.copy(module, package)
        # For an app that asks its bundler for the URL of one of onnxruntime-web's own files.
        (package / "empty.wasm").write_bytes(b"\0asm\1\0\0\0")
        (package / "ort-types").mkdir()
        for types in node_modules(dev=False).glob("onnxruntime-common/dist/esm/*.d.ts"):
            shutil.copy(types, package / "ort-types")
        manifest = json.loads((package / "package.json").read_text(encoding="utf-8"))
        manifest["version"] = project_version()
        (package / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")
        run(program("npm"), "pack", "--pack-destination", folder, cwd=package)


def bundle() -> Path:
    """Bring dist/ up to date: the notebook, onnxide.mjs, the assets, the wheel and the tarball."""

    def build(folder: Path) -> None:
        say("building dist/")
        _write_runtime(folder, release=True)
        shutil.copyfile(micropip_wheel(), folder / "notebook" / "micropip.zip")
        _write_examples(folder / "examples")
        build_wheel(folder)
        _pack_for_npm(folder)

    return fresh(ROOT / "dist", _source_key(), build, stamp=_STAMPS / "dist.done")


def development_build() -> Path:
    """onnxide.mjs and its assets, with onnxide as source. ONNXIDE_BUILD names a ready one."""
    if ready := os.environ.get("ONNXIDE_BUILD"):
        return Path(ready).resolve()
    return fresh(
        _STAMPS / "runtime", _source_key(), lambda folder: _write_runtime(folder, release=False)
    )
