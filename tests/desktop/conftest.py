import os
import subprocess
import sys
import textwrap

import pytest

from onnxide_build.firefox import driver_settings
from onnxide_build.shell import run
from onnxide_build.wheels import build_wheel


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The environment of someone who has installed the wheel, and has no Node of their own."""
    folder = tmp_path_factory.mktemp("installed")
    # It lies inside a JavaScript project, whose kind of module is not the executor's.
    (folder / "package.json").write_text('{"type": "commonjs"}')
    options = ("--no-deps", "--no-index", "--no-compile", "--target", folder / "site")
    run(sys.executable, "-m", "pip", "install", *options, build_wheel(folder))
    paths = {"PYTHONPATH": str(folder / "site"), "PATH": str(folder / "no-programs")}
    return {**os.environ, **driver_settings(), **paths}


@pytest.fixture(scope="session")
def ready(installed):
    """That environment, after `setup`."""
    printed = run(sys.executable, "-m", "onnxide", "setup", env=installed)
    assert "Ready. Adapter: " in printed
    return installed


@pytest.fixture
def python(tmp_path):
    """Runs Python in an empty folder, on a script if the first word has several lines."""

    def execute(env, *words):
        if "\n" in words[0]:
            (tmp_path / "script.py").write_text(textwrap.dedent(words[0]))
            words = ("script.py", *words[1:])
        command = [sys.executable, *map(str, words)]
        how = {"capture_output": True, "text": True, "timeout": 900}
        return subprocess.run(command, cwd=tmp_path, env=env, **how)

    return execute
