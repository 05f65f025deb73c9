"""Programs from conda-forge, installed into the cache."""

from __future__ import annotations

import shutil
from pathlib import Path

from onnxide_build.cache import cached
from onnxide_build.shell import BuildError, run, say


def conda_prefix(package: str, purpose: str) -> Path:
    """The folder of an environment that holds `package`."""

    def create(folder: Path) -> None:
        tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if tool is None:
            raise BuildError(f"{purpose} needs {package}: install micromamba, which fetches it")
        say(f"installing {package} from conda-forge for {purpose} (once)")
        channel = ("--override-channels", "--channel", "conda-forge")
        run(tool, "create", "--yes", "--prefix", folder / "env", *channel, package)

    return cached("conda", [package], create) / "env"
