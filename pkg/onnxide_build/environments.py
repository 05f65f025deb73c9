"""Python environments, one for each dependency group of pyproject.toml."""

from __future__ import annotations

import sys
import tomllib
from pathlib import Path

from onnxide_build.cache import cached, is_cached
from onnxide_build.shell import ROOT, run, say

# A virtual environment is tied to the interpreter that made it, not to the one that asks.
_HOST = Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def _project() -> dict[str, dict[str, object]]:
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def project_version() -> str:
    return str(_project()["project"]["version"])


def requirements(group: str) -> list[str]:
    items = _project()["dependency-groups"][group]
    assert isinstance(items, list)
    found: list[str] = []
    for item in items:
        found += [item] if isinstance(item, str) else requirements(item["include-group"])
    return found


def interpreter(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def python_with(group: str, base: Path = _HOST) -> Path:
    """The interpreter of an environment that holds `group`, installed on first use."""
    wanted = requirements(group)

    def install(folder: Path) -> None:
        say(f"installing the {group} tools for Python (once)")
        run(base, "-m", "venv", folder)
        run(interpreter(folder), "-m", "pip", "install", "--quiet", *wanted)

    return interpreter(cached(f"python-{group}", [str(base), *wanted], install))


def build_python() -> Path:
    """An interpreter with the build tools. The test environment has them too, if it exists."""
    has_tests = is_cached("python-test", [str(_HOST), *requirements("test")])
    return python_with("test" if has_tests else "build")


def packages(*wanted: str) -> Path:
    """A folder for PYTHONPATH with these packages and what they need, installed on first use."""

    def install(folder: Path) -> None:
        say(f"installing {', '.join(wanted)} (once)")
        options = ("--quiet", "--no-compile", "--target", folder)
        run(sys.executable, "-m", "pip", "install", *options, *wanted)

    return cached("packages", [str(_HOST), *wanted], install)
