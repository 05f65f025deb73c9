"""Every export, and the cache outside the repository that keeps them.

A tool is a script in tools/, which runs in the environment that has torch. It takes a folder and
names of the form ARCHITECTURE/VARIANT. For each it fills FOLDER/ARCHITECTURE/VARIANT, with
`model.onnx` or, if the tool's release cannot make that export, with its reason in `refused.txt`.
"""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from onnxide_bench.models.sources import cache_folder, export_python
from onnxide_build.cache import locked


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

EXPORTS = [*GENAI]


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
            subprocess.run([export_python(), script, home, *names], check=True, stdout=sys.stderr)
