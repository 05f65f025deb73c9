"""Every export, and the cache outside the repository that keeps them.

A tool is a script in tools/, which runs in the environment that has torch. It takes a folder and
names of the form ARCHITECTURE/VARIANT. For each it fills FOLDER/ARCHITECTURE/VARIANT, with
`model.onnx` or, if the tool's release cannot make that export, with its reason in `refused.txt`.
"""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from onnxide_bench.models.sources import cache_folder, export_python
from onnxide_build.cache import cached, locked


@dataclass(frozen=True)
class Export:
    tool: str
    architecture: str
    variant: str

    def __str__(self):
        return f"{self.tool}/{self.architecture}/{self.variant}"

    @property
    def folder(self):
        return cache_folder() / "exports" / str(self)

    def path(self):
        """The model's file, made first if need be. It does not exist if the tool refuses."""
        make([self])
        return self.folder / "model.onnx"

    def refusal(self):
        """Why the tool cannot make this export, or None."""
        note = self.path().with_name("refused.txt")
        return note.read_text(encoding="utf-8") if note.exists() else None


GENAI = [
    Export("genai", architecture, f"{provider}-{precision}")
    for architecture in (
        *("llama", "qwen3", "qwen3.5", "qwen3.5-moe", "gemma3", "gemma4", "gemma4-moe"),
        *("phi4", "lfm2", "lfm2-moe", "gpt-oss"),
    )
    for provider in ("webgpu", "cpu")
    for precision in ("int4", "fp16", "fp32")
]

OPTIMUM = [
    Export("optimum_onnx", architecture, precision)
    for architecture in (
        *("bert", "modernbert", "t5", "bart", "whisper", "qwen3", "clip", "vit-gpt2", "smolvlm"),
    )
    for precision in ("fp32", "fp16", "q8", "q4", "q4f16", "bnb4")
]
OPTIMUM += [Export("optimum_onnx", "bert", f"fused-{each}") for each in ("fp32", "fp16", "q8")]

PUBLISHED = [
    Export("optimum_onnx", name, "fp32") for name in ("t5-small", "whisper-base", "detr-resnet-50")
]

TORCH = [
    Export("torch_onnx", architecture, f"{exporter}-{conversion}")
    for architecture in ("detr", "sam", "depth-anything", "u2net", "unet", "vae", "wav2vec2")
    for exporter in ("dynamo", "script")
    for conversion in ("fp32", "optimised", "qdq", "qlinear")
]

EXPORTS = [*GENAI, *OPTIMUM, *PUBLISHED, *TORCH]

_OPTIMUM_PACKAGES = [
    *("optimum-onnx==0.1.0", "optimum==2.1.0", "onnxslim==0.1.99", "colorama"),
    *("transformers==4.57.6", "huggingface_hub==0.36.0", "tokenizers==0.22.1"),
]


def _environment(tool):
    """optimum needs an older transformers. That goes in front of the rest, so one torch serves."""
    if tool != "optimum_onnx":
        return None

    def install(folder):
        pip = [export_python(), "-m", "pip", "install", "--no-deps", "--target", folder]
        subprocess.run([*pip, *_OPTIMUM_PACKAGES], check=True, stdout=sys.stderr)

    folder = cached("optimum", [str(export_python()), *_OPTIMUM_PACKAGES], install)
    return os.environ | {"PYTHONPATH": str(folder)}


def make(exports):
    """Make those that are missing. A tool makes all of its own in one process, as torch is dear."""
    for tool in dict.fromkeys(export.tool for export in exports):
        home = cache_folder() / "exports" / tool
        if all(export.folder.exists() for export in exports if export.tool == tool):
            continue
        with locked(home):
            missing = [x for x in exports if x.tool == tool and not x.folder.exists()]
            names = [f"{export.architecture}/{export.variant}" for export in missing]
            script = Path(__file__).with_name("tools") / f"{tool}.py"
            command = [export_python(), script, home, *names]
            subprocess.run(command, check=True, stdout=sys.stderr, env=_environment(tool))
