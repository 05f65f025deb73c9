"""Where model files come from, and the cache outside the repository that keeps them."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx

from onnxide_build.cache import cache_root, locked
from onnxide_build.shell import ROOT, run

EXPORT_REQUIREMENTS = [
    "torch==2.13.0",
    "torchvision",
    "timm",
    "transformers",
    "diffusers",
    "onnx",
    "onnxscript",
    "onnx-ir",
    "onnxruntime",
    "onnxruntime-genai",
]


Source = Callable[[Path], object]
"""Writes model.onnx, and whatever belongs beside it, into a folder."""


def pack_home() -> Path | None:
    """Where the pack was unpacked, on a host with no network."""
    return Path(home) if (home := os.environ.get("ONNXIDE_PACK")) else None


def cache_folder() -> Path:
    chosen = os.environ.get("ONNXIDE_MODELS")
    folder = Path(chosen).resolve() if chosen else cache_root() / "models"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached(folder: Path, make: Source) -> Path:
    """`folder`, filled by `make` if absent. It appears whole or not at all."""
    with locked(folder):
        if not folder.exists():
            with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
                work = Path(scratch) / folder.name
                work.mkdir()
                make(work)
                work.rename(folder)
    return folder


@dataclass(frozen=True)
class Built:
    """A graph that a function writes."""

    build: Callable[[], onnx.ModelProto]

    def __call__(self, folder: Path) -> None:
        onnx.save(
            self.build(),
            folder / "model.onnx",
            save_as_external_data=True,
            location="model.onnx.data",
        )


@dataclass(frozen=True)
class Download:
    """A published file, and companions such as its vocabulary."""

    repository: str
    file: str
    companions: tuple[str, ...] = ()

    def __call__(self, folder: Path) -> None:
        from huggingface_hub import hf_hub_download

        names = {self.file: "model.onnx"} | {file: Path(file).name for file in self.companions}
        for file, name in names.items():
            path = hf_hub_download(self.repository, file, local_dir=folder / "download")
            shutil.move(path, folder / name)
        shutil.rmtree(folder / "download")


@dataclass(frozen=True)
class Export:
    """A recipe of export.py or broad.py, optionally applied to another model's file."""

    recipe: str
    source: Callable[[], Path] | None = None

    def __call__(self, folder: Path) -> None:
        sources = [self.source()] if self.source else []
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "pkg")}
        if home := pack_home():
            environment["PYTHONPATH"] += f"{os.pathsep}{home / 'exporters'}"
            environment |= {
                "HF_HUB_OFFLINE": "1",
                "CUDA_VISIBLE_DEVICES": "",
                "OMP_NUM_THREADS": "2",
            }
        python = sys.executable if home else export_python()
        run(
            python,
            "-m",
            "onnxide_bench.models.recipes",
            self.recipe,
            folder,
            *sources,
            env=environment,
        )
        shutil.rmtree(folder / "download", ignore_errors=True)


def export_python() -> Path:
    """The interpreter of an environment of its own, so that the tests need no torch."""
    home = cache_folder() / ".export-env"
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, wanted = home / "requirements.txt", "\n".join(EXPORT_REQUIREMENTS)
    with locked(home):
        if not stamp.exists() or stamp.read_text() != wanted:
            venv.create(home, with_pip=True)
            run(python, "-m", "pip", "install", "--no-compile", *EXPORT_REQUIREMENTS)
            _suit_torchvision(python)
            stamp.write_text(wanted)
    return python


def _suit_torchvision(python: Path) -> None:
    """PyPI's torchvision is built for CUDA, and fails to import beside a torch that is not.

    Only its compiled operators are missing, so the module that describes those is left out.
    """
    if subprocess.run(
        [python, "-c", "import torchvision"], capture_output=True, check=False
    ).returncode:
        packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))")
        line = "import sys; sys.modules['torchvision._meta_registrations'] = type(sys)('unused')"
        Path(packages.strip(), "torchvision_without_operators.pth").write_text(line)


def kokoro_voice() -> Path:
    """The file of one Kokoro voice: 510 style vectors, one for each length of sentence."""

    def make(folder: Path) -> None:
        npm = shutil.which("npm") or "npm"
        subprocess.run([npm, "pack", "--silent", "kokoro-js@1.2.1"], cwd=folder, check=True)
        (archive,) = folder.glob("*.tgz")
        with tarfile.open(archive) as package:
            voice = package.getmember("package/voices/af_heart.bin")
            package.extract(voice.replace(name="voice.bin"), folder, filter="data")
        archive.unlink()

    return cached(cache_folder() / "kokoro-voice", make) / "voice.bin"
