"""Where model files come from, and the cache outside the repository that keeps them."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
from dataclasses import dataclass
from pathlib import Path

from onnxide_build.cache import cache_root

EXPORT_REQUIREMENTS = [
    "torch==2.13.0",
    "transformers",
    "onnx",
    "onnxscript",
    "onnx-ir",
    "onnxruntime",
    "onnxruntime-genai",
]


def cache_folder():
    chosen = os.environ.get("ONNXIDE_MODELS")
    folder = Path(chosen).resolve() if chosen else cache_root() / "models"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached(name, make):
    """The cache's folder `name`, filled by `make(folder)` if absent. It appears whole or not."""
    folder = cache_folder() / name
    if not folder.exists():
        with tempfile.TemporaryDirectory(prefix=f".{name}-", dir=cache_folder()) as scratch:
            work = Path(scratch) / name
            work.mkdir()
            make(work)
            if not folder.exists():
                work.rename(folder)
    return folder


@dataclass(frozen=True)
class Download:
    """A published file, and companions such as its vocabulary."""

    repository: str
    file: str
    companions: tuple = ()

    def __call__(self, folder):
        from huggingface_hub import hf_hub_download

        names = {self.file: "model.onnx"} | {file: Path(file).name for file in self.companions}
        for file, name in names.items():
            path = hf_hub_download(self.repository, file, local_dir=folder / "download")
            shutil.move(path, folder / name)
        shutil.rmtree(folder / "download")


@dataclass(frozen=True)
class Export:
    """A recipe of export.py, optionally applied to another model of the catalogue."""

    recipe: str
    source: object = None

    def __call__(self, folder):
        sources = [self.source.path()] if self.source else []
        script = Path(__file__).with_name("export.py")
        command = [_export_python(), "-P", script, self.recipe, folder, *sources]
        subprocess.run(command, check=True, stdout=sys.stderr)
        shutil.rmtree(folder / "download", ignore_errors=True)


def _export_python():
    """The interpreter of an environment of its own, so that the tests need no torch."""
    home = cache_folder() / ".export-env"
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, wanted = home / "requirements.txt", "\n".join(EXPORT_REQUIREMENTS)
    if not stamp.exists() or stamp.read_text() != wanted:
        venv.create(home, with_pip=True)
        install = [python, "-m", "pip", "install", "--no-compile", *EXPORT_REQUIREMENTS]
        subprocess.run(install, check=True, stdout=sys.stderr)
        stamp.write_text(wanted)
    return python


def kokoro_voice():
    """The file of one Kokoro voice: 510 style vectors, one for each length of sentence."""

    def make(folder):
        npm = shutil.which("npm") or "npm"
        subprocess.run([npm, "pack", "--silent", "kokoro-js@1.2.1"], cwd=folder, check=True)
        (archive,) = folder.glob("*.tgz")
        with tarfile.open(archive) as package:
            voice = package.extractfile("package/voices/af_heart.bin").read()
        (folder / "voice.bin").write_bytes(voice)
        archive.unlink()

    return cached("kokoro-voice", make) / "voice.bin"
