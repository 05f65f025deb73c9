"""`%pip install`, through micropip, which is downloaded when it is first needed."""

from __future__ import annotations

import importlib
import importlib.metadata
import io
import re
import shlex
import site
import sys
import zipfile
from pathlib import Path
from typing import Any, NoReturn

import _notebook_host as host
import js
import pyodide_js
from pyodide.ffi import JsException

_EXPORT = "does not run in a browser: export the model to ONNX elsewhere, and drop it on this page"
_OUT_OF_REACH = {
    **dict.fromkeys(["torch", "torchvision", "torchaudio", "tensorflow", "keras", "jax"], _EXPORT),
    **dict.fromkeys(["transformers", "diffusers", "optimum", "timm", "ultralytics"], _EXPORT),
    **dict.fromkeys(
        ["onnxruntime", "onnxruntime-gpu"],
        "does not run in a browser's Python: use `session = await onnxide.load(path)` and "
        "`await session.run(feeds)`",
    ),
    "ipywidgets": "needs Jupyter: use `await notebook.ask_text()` or `await notebook.ask_file()`",
}
_BUILT_IN = ("onnxide", "ml-dtypes", "micropip")
"""The page provides these itself."""


class InstallError(Exception):
    pass


def import_advice(module: str) -> str:
    """One sentence on how to get a module, or on what to do in its place."""
    if module in _OUT_OF_REACH:
        return f"It {_OUT_OF_REACH[module]}."
    if module in sys.stdlib_module_names:
        return "A browser's Python lacks this part of the standard library, so do without it."
    if module == "IPython":
        return "Use the built-in `display`, and `Image`, `Audio` or `Table` from onnxide.display."
    if module == "micropip":
        return "Use `%pip install NAME`, which loads it."
    listed = pyodide_js.lockfile.packages.to_py()
    for name, package in listed.items():
        if module in package["imports"]:
            return f"Run `%pip install {name}` first."
    return f"Run `%pip install {module}` if it is a package, or drop {module}.py on this page."


async def pip(command: str) -> None:
    wanted, options = _parse(command)
    for requirement in wanted:
        if step := _OUT_OF_REACH.get(_name(requirement)):
            raise InstallError(f"{_name(requirement)} {step}.")
    wanted = [_located(each) for each in wanted if _name(each) not in _BUILT_IN]
    micropip = await _micropip()
    before = _installed()
    try:
        await micropip.install(wanted, **options)
    except (ValueError, OSError, JsException, zipfile.BadZipFile) as error:
        raise InstallError(_explained(str(error))) from None
    # Pyodide only logs that one of its own packages did not arrive.
    listed, after = pyodide_js.lockfile.packages.to_py(), _installed()
    needed = [name for name in map(_name, wanted) if name in listed]
    for name in needed:
        if name in after:
            needed += {*map(_name, listed[name]["depends"])} - {*needed}
        elif listed[name]["package_type"] == "package":
            raise InstallError(
                f"{name} could not be downloaded from {pyodide_js.lockfileBaseUrl}: check the "
                "network, or drop its wheel on this page and install that."
            )
    new = [f"{name} {version}" for name, version in sorted(after.items() - before.items())]
    print(f"Installed {', '.join(new)}" if new else "Already installed")


def _parse(command: str) -> tuple[list[str], dict[str, Any]]:
    import argparse

    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise InstallError(
                "Write `%pip install NAME...`, with -r, -i, --extra-index-url, --pre or --no-deps "
                f"if needed ({message})."
            )

    parser = Parser(add_help=False)
    parser.add_argument("command", choices=["install"])
    parser.add_argument("wanted", nargs="*")
    parser.add_argument("-r", "--requirement", action="append", default=[])
    parser.add_argument("-i", "--index-url")
    parser.add_argument("--extra-index-url", action="append", default=[])
    parser.add_argument("--pre", action="store_true")
    parser.add_argument("--no-deps", action="store_true")
    ignored = ("-q", "--quiet", "-U", "--upgrade", "--user", "--no-cache-dir")
    parser.add_argument(*ignored, action="count")
    try:
        given = parser.parse_intermixed_args(shlex.split(command, comments=True))
        lists = [Path(_dropped(path)).read_text("utf-8-sig") for path in given.requirement]
    except (ValueError, OSError) as error:
        raise InstallError(f"%pip could not read its arguments: {error}.") from None
    lines = [re.sub(r"(^|\s)#.*", "", line).strip() for line in "\n".join(lists).splitlines()]
    wanted = [*given.wanted, *filter(None, lines)]
    if not wanted:
        parser.error("no package is named")
    options = {"pre": given.pre, "deps": not given.no_deps}
    if given.index_url or given.extra_index_url:
        indexes = [given.index_url or "PYPI", *given.extra_index_url]
        options["index_urls"] = [url.rstrip("/") for url in indexes]
    return wanted, options


def _located(requirement: str) -> str:
    if requirement.startswith("git+") or requirement.endswith((".tar.gz", ".zip")):
        raise InstallError(f"{requirement} needs building: make a wheel of it, and drop that here.")
    if not requirement.endswith(".whl") or "://" in requirement:
        return requirement
    path = Path(_dropped(requirement))
    if not path.is_file():
        raise InstallError(f"{requirement} is not among your files: drop it on this page.")
    return f"emfs:{path.resolve()}"


def _dropped(path: str) -> str:
    return path if Path(path).exists() else f"files/{path}"


async def _micropip() -> Any:
    if "micropip" not in sys.modules:
        url = f"{host.base_url}micropip.zip"
        try:
            wheel = (await (await js.fetch(url)).arrayBuffer()).to_bytes()
            zipfile.ZipFile(io.BytesIO(wheel)).extractall(site.getsitepackages()[0])
        except (JsException, zipfile.BadZipFile):
            raise InstallError(f"{url} could not be downloaded: check the network.") from None
        importlib.invalidate_caches()
    return importlib.import_module("micropip")


def _installed() -> dict[str, str]:
    return {_name(each.name): each.version for each in importlib.metadata.distributions()}


def _name(requirement: str) -> str:
    if requirement.endswith(".whl"):
        requirement = Path(requirement).name.partition("-")[0]
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")


def _explained(message: str) -> str:
    if found := re.search(r"Can't fetch metadata for '(.*?)'", message):
        return (
            f"{found[1]} was not found: check its name and the network, or drop its wheel on this "
            "page and install that."
        )
    if found := re.search(r"Can't find a pure Python 3 wheel for:? '(.*?)'", message):
        return (
            f"{found[1]} has no wheel in pure Python or for WebAssembly: try another version, or "
            "do that step outside the browser and drop its result here."
        )
    return message.partition("\n")[0].partition(" If you want to reinstall")[0]
