"""Node and the npm packages of web/package-lock.json."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from onnxide_build.cache import cached, is_cached, locked
from onnxide_build.shell import ROOT, WEB, BuildError, run, say


def program(name: str) -> str:
    """The path of `node` or `npm`."""
    found = shutil.which(name)
    if found is None:
        raise BuildError(f"{name} is not on PATH: install Node 20.19 or newer from nodejs.org")
    return found


def runtime_node(python: str | Path = sys.executable) -> str:
    """A Node to run onnxide in. Playwright brings a recent one, with JSPI and Float16Array."""
    if chosen := os.environ.get("ONNXIDE_NODE"):
        return chosen
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    return shutil.which("node", path=Path(packages, "playwright", "driver")) or program("node")


def node_modules(*, dev: bool = True) -> Path:
    """Install the locked packages into the cache, and link web/node_modules to them.

    Without `dev`, the large packages that only tests need are left out, unless already there.
    """
    manifests = [WEB / "package.json", WEB / "package-lock.json"]
    dev = dev or is_cached("npm-dev", manifests)

    def install(folder: Path) -> None:
        say("installing the npm packages (once)")
        for manifest in manifests:
            shutil.copy(manifest, folder)
        which = "--include=dev" if dev else "--omit=dev"
        run(program("npm"), "ci", which, "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)

    installed = cached("npm-dev" if dev else "npm", manifests, install) / "node_modules"
    with locked(ROOT / ".build" / "node_modules"):
        return _link(WEB / "node_modules", installed)


def _link(link: Path, target: Path) -> Path:
    if link.resolve() == target.resolve():
        return link
    if os.path.lexists(link):
        try:
            link.unlink()
        except OSError:  # A real folder, from `npm install`.
            shutil.rmtree(link)
    if sys.platform == "win32":  # A symbolic link would need an administrator.
        run("cmd", "/c", "mklink", "/J", link, target)
    else:
        link.symlink_to(target)
    return link
