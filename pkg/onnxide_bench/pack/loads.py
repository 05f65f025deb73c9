"""Writing a pack, as numbered loads that are each small enough to send at once.

onnxide itself is built from the checkout on the host. Models that need torch are made there too,
and come back to the shelf, from which later packs take them.
"""

from __future__ import annotations

import json
import shutil
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from onnxide_bench.cases import Case
from onnxide_bench.models.catalogue import MODELS, shelf
from onnxide_bench.models.sources import Download, Export, cache_folder
from onnxide_bench.pack import parts
from onnxide_bench.pack.unpack import own_archive_name
from onnxide_build.assets import write_own_archive
from onnxide_build.shell import say

_EXPORTERS = ["diffusers", "importlib_metadata"]
"""What the recipes need beyond torch, torchvision, timm and transformers."""

_RUN = """#!/bin/sh
# From the root of a checkout: run.sh take|prepare|collect|bench|pytest|exec [ARGUMENT...]
PYTHONPATH="$PWD/pkg" exec python3 -u -m onnxide_bench.pack.unpack "$(dirname "$0")" "$@"
"""


def shelve(archive: Path) -> None:
    """Keep what `run.sh collect` wrote."""
    with tarfile.open(archive) as made:
        made.extractall(shelf(), filter="data")


def pack(cases: Sequence[Case], target: Path, megabytes: float, bytecode: bool) -> None:
    models = [MODELS[case.model] for case in cases if isinstance(case.model, str)]
    for model in models:
        if isinstance(model.source, Download) or (cache_folder() / model.name).exists():
            model.hollow()
    # These go first, so that the host can make models while the rest arrives.
    folders = [_shelf()]
    if any(isinstance(m.source, Export) and not (shelf() / m.name).exists() for m in models):
        folders.append(parts.python_packages("exporters", _EXPORTERS))
    folders += parts.programs()
    manifest = {folder.name: sorted(path.name for path in folder.iterdir()) for folder in folders}
    with tempfile.TemporaryDirectory() as scratch:
        files = [folder / name for folder in folders for name in manifest[folder.name]]
        if bytecode:
            files.append(Path(scratch, own_archive_name()))
            write_own_archive(files[-1], compiled=True)
        for old in target.glob("*/parts.json"):
            shutil.rmtree(old.parent)
        for number, load in enumerate(_share_out(files, megabytes * 1e6), 1):
            (folder := target / str(number)).mkdir(parents=True)
            for file in load:
                shutil.copy(file, folder)
            (folder / "parts.json").write_text(json.dumps(manifest))
            (folder / "run.sh").write_text(_RUN)
            say(f"{folder}: {_size(load) / 1e6:.1f} MB")


def _size(files: list[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def _share_out(files: list[Path], most: float) -> list[list[Path]]:
    loads: list[list[Path]] = []
    for file in files:
        if load := next((load for load in loads if _size([*load, file]) <= most), None):
            load.append(file)
        else:
            loads.append([file])
    return loads


def _shelf() -> Path:
    entries = sorted(path for path in shelf().glob("[!.]*") if path.is_dir())

    def fill(folder: Path) -> None:
        for entry in entries:
            shutil.copytree(entry, folder / "shelf" / entry.name)

    return parts.part("shelf", entries, fill)
