"""Running other programs, and telling the user what is going on."""

from __future__ import annotations

import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WEB = ROOT / "web"


class BuildError(Exception):
    """A step failed. The message is all that the user needs to see."""


def say(message: str) -> None:
    print(f"onnxide: {message}", file=sys.stderr, flush=True)


def run(*command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> str:
    """Run a program quietly and return what it printed. A failure shows all of its output."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, cwd=cwd, env=env, capture_output=True, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        raise BuildError(f"cannot start {words[0]}: {error}") from None
    if done.returncode:
        raise BuildError(f"`{shlex.join(words)}` failed:\n{done.stdout}{done.stderr}".rstrip())
    return done.stdout
