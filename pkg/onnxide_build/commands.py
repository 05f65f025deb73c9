"""The commands of `build.py`."""

from __future__ import annotations

import argparse
import errno
import os
import subprocess
import sys
import webbrowser
from pathlib import Path

from onnxide_build.browser import find_browser
from onnxide_build.bundle import bundle, development_build
from onnxide_build.environments import python_with
from onnxide_build.firefox import driver_settings, find_firefox
from onnxide_build.node import node_modules, program, runtime_node
from onnxide_build.server import Server
from onnxide_build.shell import ROOT, WEB, BuildError, say

_DEFAULT_PORT = 8000
_RUNTIMES = ("chromium", "firefox", "node", "direct")


def _test_environment(python: Path) -> dict[str, str]:
    """What the test and benchmark processes need to find onnxide, Node and its packages."""
    return {
        **os.environ,
        "PYTHONPATH": str(ROOT / "pkg"),
        "ONNXIDE_NODE": runtime_node(python),
        "ONNXIDE_NODE_MODULES": str(node_modules()),
    }


def demo(arguments: list[str]) -> int:
    """Build the notebook and serve it on localhost."""
    parser = argparse.ArgumentParser(prog="build.py demo", description=demo.__doc__)
    parser.add_argument("--port", type=int, help=f"default: {_DEFAULT_PORT}, or any that is free")
    parser.add_argument("--open", action="store_true", help="open it in the default browser")
    options = parser.parse_args(arguments)
    mounts = {"/": bundle()}
    try:
        server = Server(mounts, port=_DEFAULT_PORT if options.port is None else options.port)
    except OSError as error:
        if options.port is not None or error.errno != errno.EADDRINUSE:
            raise BuildError(f"cannot serve on that port: {error.strerror}") from None
        server = Server(mounts)
    url = f"http://localhost:{server.server_port}/"
    say(f"the notebook is at {url} (Ctrl+C stops it)")
    if options.open:
        webbrowser.open(url)
    server.serve_forever()
    return 0


def test(arguments: list[str]) -> int:
    """Run the tests, in headless Chromium unless told otherwise."""
    parser = argparse.ArgumentParser(
        prog="build.py test",
        usage="%(prog)s [NAME | PATH] [--models] [--runtime RUNTIME] [pytest options]",
        description=f"{test.__doc__} NAME keeps the tests that have it in their name.",
        allow_abbrev=False,
    )
    parser.add_argument("--models", action="store_true", help="also test the large real models")
    parser.add_argument("--runtime", choices=_RUNTIMES, default="chromium")
    options, rest = parser.parse_known_args(arguments)
    # Later bare words may be the values of pytest's options, so only the first can be a name.
    if rest and not rest[0].startswith("-") and not _is_test_path(rest[0]):
        rest.insert(0, "-k")

    python = python_with("test")
    environment = _test_environment(python)
    if options.runtime == "chromium":
        environment["ONNXIDE_BROWSER"] = find_browser(python)
    if options.runtime == "firefox":
        environment |= {"ONNXIDE_FIREFOX": find_firefox(), **driver_settings()}
    if options.runtime != "direct":
        development_build()
    flags = [f"--runtime={options.runtime}", *(["--models"] if options.models else [])]
    if all(word.startswith("--") for word in rest):
        # The whole suite. Most of its time goes to compiling shaders, which takes one core.
        flags.append(f"--numprocesses={min(os.cpu_count() or 1, 4)}")
        if options.runtime == "chromium":
            bundle()
    return subprocess.call([python, "-m", "pytest", *flags, *rest], cwd=ROOT, env=environment)


def _is_test_path(word: str) -> bool:
    path = (ROOT / word.partition("::")[0]).resolve()
    return path.is_relative_to(ROOT / "tests") and path.exists()


def build_bundle(arguments: list[str]) -> int:
    """Write dist/: the notebook, onnxide.mjs, all assets, the wheel and the npm tarball."""
    parser = argparse.ArgumentParser(prog="build.py bundle", description=build_bundle.__doc__)
    parser.parse_args(arguments)
    say(f"{bundle()} is up to date")
    return 0


def bench(arguments: list[str]) -> int:
    """Measure speed and memory beside onnxruntime-web."""
    python = python_with("test")
    environment = _test_environment(python)
    return subprocess.call([python, "-m", "onnxide_bench", *arguments], cwd=ROOT, env=environment)


def shaders(arguments: list[str]) -> int:
    """Compare the shaders and dispatch counts with those of another revision."""
    python = python_with("test")
    command: list[str | Path] = [python, "-m", "tests.shaders", *arguments]
    return subprocess.call(command, cwd=ROOT, env=_test_environment(python))


def lint(arguments: list[str]) -> int:
    """Check format, style, types and the direction of imports."""
    parser = argparse.ArgumentParser(prog="build.py lint", description=lint.__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat, and mend what can be mended")
    fix = parser.parse_args(arguments).fix
    python, node, modules = python_with("test"), program("node"), node_modules()
    mend = ["--fix"] if fix else []
    eslint: list[str | Path] = [node, modules / "eslint/bin/eslint.js", *mend]
    prettier: list[str | Path] = [node, modules / "prettier/bin/prettier.cjs", "--log-level=warn"]
    scripts = ["--config", str(WEB / "package.json"), "{web,tests,pkg}/**/*.{js,mjs,ts}"]
    checks: dict[str, list[str | Path]] = {
        "ruff format": [python, "-m", "ruff", "format", *([] if fix else ["--check"])],
        "ruff check": [python, "-m", "ruff", "check", *mend],
        "mypy": [python, "-m", "mypy"],
        "import-linter": [python.with_name("lint-imports"), "--no-cache", "--no-logo"],
        "prettier": [*prettier, "--write" if fix else "--check", *scripts],
        "eslint": [*eslint, "--config", WEB / "eslint.config.js"],
        "tsc": [node, modules / "typescript/bin/tsc", "--project", WEB],
    }
    env = _test_environment(python)
    failed = [name for name, check in checks.items() if subprocess.call(check, cwd=ROOT, env=env)]
    say(f"failed: {', '.join(failed)}" if failed else f"passed: {', '.join(checks)}")
    return 1 if failed else 0


COMMANDS = {
    "demo": demo,
    "test": test,
    "bundle": build_bundle,
    "bench": bench,
    "shaders": shaders,
    "lint": lint,
}


def main(arguments: list[str]) -> int:
    name = arguments[0] if arguments else ""
    if name not in COMMANDS:
        asked = name in ("-h", "--help")
        lines = [f"  {word:8}{command.__doc__}" for word, command in COMMANDS.items()]
        usage = "usage: python build.py COMMAND [--help]\n"
        print(usage, *lines, sep="\n", file=sys.stdout if asked else sys.stderr)
        return 0 if asked else 2
    try:
        return COMMANDS[name](arguments[1:])
    except BuildError as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
