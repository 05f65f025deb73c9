"""Libraries that are built on onnxruntime-web, for the tests and the benchmark of `onnxide/ort`."""

from __future__ import annotations

import json
import os
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from onnxide_build.cache import cached
from onnxide_build.node import node_modules, program
from onnxide_build.shell import run, say

TRANSFORMERS_4 = "@huggingface/transformers@4.3.2"
TRANSFORMERS_3 = "@huggingface/transformers@3.8.1"
TRANSFORMERS_2 = (
    *("@xenova/transformers@2.17.2", "@huggingface/jinja@0.2.2"),
    *("onnxruntime-web@1.14.0", "onnxruntime-common@1.14.0"),
)
KOKORO = ("kokoro-js@1.2.1", "phonemizer@1.2.1", TRANSFORMERS_3)
VAD = "@ricky0123/vad-web@0.0.31"


def unpacked(*packages: str) -> Path:
    """A node_modules with these packages alone. What they need under Node is hundreds of MB."""

    def fetch(folder: Path) -> None:
        for package in packages:
            say(f"fetching {package} (once)")
            run(program("npm"), "pack", "--silent", package, cwd=folder)
            (archive,) = folder.glob("*.tgz")
            with tarfile.open(archive) as contents:
                contents.extractall(folder, filter="data")
            archive.unlink()
            home = folder / "node_modules" / package.rpartition("@")[0]
            home.parent.mkdir(parents=True, exist_ok=True)
            (folder / "package").rename(home)

    return cached("dependants", packages, fetch) / "node_modules"


def bundle_app(
    entry: Path, target: Path, modules: Sequence[Path], aliases: Mapping[str, str]
) -> None:
    """Bundle `entry` for a browser. Packages come from `modules`, and then from the checkout's."""
    options = {
        "entryPoints": [str(entry)],
        "outfile": str(target),
        "nodePaths": [*map(os.fspath, modules), os.fspath(node_modules())],
        "alias": dict(aliases),
        "bundle": True,
        "format": "esm",
        "logLevel": "error",
    }
    script = "require('esbuild').buildSync(JSON.parse(process.argv[1]))"
    run(program("node"), "-e", script, json.dumps(options), cwd=node_modules().parent)
