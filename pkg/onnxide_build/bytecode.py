"""pyodide-build's bytecode step, which spares the browser from compiling Python at every start."""

from __future__ import annotations

import os
import re
import tempfile
from functools import cache
from pathlib import Path

from onnxide_build.archives import Files, read_zip, write_zip
from onnxide_build.conda import conda_prefix
from onnxide_build.environments import python_with
from onnxide_build.shell import BuildError, run, say
from onnxide_build.wheels import PYTHON_VERSION

_PRINT_PYTHON = "import platform, sys; print(platform.python_version(), sys.executable)"


def _checked(command: str | Path) -> Path:
    """The `pyodide` program, installed under this Python. A pre-release has other bytecode."""
    version, path = run(command, "-c", _PRINT_PYTHON).strip().split(" ", 1)
    if not re.fullmatch(rf"{PYTHON_VERSION}\.\d+", version):
        raise BuildError(f"{command} is Python {version}, not {PYTHON_VERSION}")
    return python_with("bytecode", Path(path)).with_name("pyodide")


def _from_path() -> Path:
    return _checked(f"python{PYTHON_VERSION}")


def _from_conda() -> Path:
    prefix = conda_prefix(f"python={PYTHON_VERSION}", "the bytecode step")
    return _checked(prefix / ("python.exe" if os.name == "nt" else "bin/python"))


def _from_uv() -> Path:
    return _checked(run("uv", "python", "find", "--system", PYTHON_VERSION).strip())


@cache
def compiler() -> Path | None:
    """pyodide-build under a Python whose bytecode Pyodide can run, if one can be had."""
    if chosen := os.environ.get("ONNXIDE_BYTECODE_PYTHON"):
        return None if chosen == "none" else _checked(chosen)
    for find in (_from_path, _from_uv, _from_conda):
        try:
            return find()
        except BuildError:
            continue
    say(
        f"no Python {PYTHON_VERSION} could run pyodide-build, so the bundle holds source and"
        " starts more slowly. For bytecode, put one on PATH or in ONNXIDE_BYTECODE_PYTHON."
    )
    return None


def compile_files(files: Files) -> Files:
    """`files` with each .py turned into a .pyc, or as they are without a matching Python."""
    pyodide = compiler()
    if pyodide is None:
        return files
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "files.zip")
        write_zip(archive, files, compress=False)
        # With this set, a .pyc holds a hash in place of a time, so that builds are reproducible.
        environment = {**os.environ, "SOURCE_DATE_EPOCH": "1000000000"}
        options = ("--silent", "--compression-level", "0")
        run(pyodide, "py-compile", *options, archive, cwd=archive.parent, env=environment)
        return read_zip(archive)
