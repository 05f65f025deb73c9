"""The files that `python()` downloads: Pyodide, and the packages, trimmed and compiled.

web/python/assets.js names each of them.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from onnxide_build.archives import Files, read_folder, read_zip, write_tgz, write_zip
from onnxide_build.bytecode import compile_files, compiler
from onnxide_build.cache import cached
from onnxide_build.environments import build_python
from onnxide_build.node import node_modules
from onnxide_build.shell import ROOT, WEB, run, say
from onnxide_build.wheels import OWN_SOURCES, pinned_wheels

_HERE = Path(__file__).parent
STAND_IN = _HERE / "stand_ins" / "ml_dtypes.py"
_FINDER = WEB / "python" / "on_demand.py"

# Most models need none of these, so Python starts without waiting for them.
_ON_DEMAND = {
    "onnx.tgz": re.compile(r"onnx/|google/|typing_extensions\.py"),
    "numpy-extras.tgz": re.compile(r"numpy/(fft|ma|polynomial|random|testing)/"),
}

# What only tests, compilers, type checkers or other platforms use. Licences stay.
_UNUSED = re.compile(
    r"""
    /tests?/ | /conftest\.py$ | _tests\.cpython | /py\.typed$
    | \.(pyi|pyd|pxd|pyx|c|cc|h|a|in|ini|pc|proto|proto3|md|build)$
    | \.dist-info/(RECORD|WHEEL|entry_points\.txt|top_level\.txt|sboms/)
    | ^numpy/(f2py|_pyinstaller|_core/include|random/_examples)/
    | ^onnx/(backend|bin)/
    | ^google/protobuf/(compiler|testdata|util)/
    """,
    re.VERBOSE,
)

# Large modules that onnxide never imports. They stay as source, which is half the size, and
# those of the standard library come later too.
_SELDOM_IMPORTED = re.compile(
    r"""
    (_pyrepl|dbm|html|http|multiprocessing|sqlite3|tomllib|unittest|wsgiref|xml|xmlrpc|zoneinfo)/
    | (_aix_support|_osx_support|_pydatetime|_pydecimal|_pyio|bdb|cProfile|configparser|difflib)\.py
    | (doctest|fileinput|ftplib|imaplib|mailbox|modulefinder|optparse|pdb|pickletools|plistlib)\.py
    | (poplib|profile|pstats|pydoc|smtplib|socketserver|statistics|symtable|trace|webbrowser)\.py
    | encodings/(cp(?!437)|big5|euc|gb|iso|koi8|mac|shift)
    | (asyncio/windows_|concurrent/(interpreters|futures/process)|ctypes/macholib|email/mime)
    | logging/(config|handlers) | urllib/(request|response|robotparser)
    | numpy/(ma|polynomial|testing)/
    """,
    re.VERBOSE,
)

_COMPILE_TEMPLATES = """
import sys
from onnxide.codegen.wgsl_library import environment
environment().compile_templates(sys.argv[1], zip=None, ignore_errors=False)
"""


def _trimmed(wheel: Path) -> Files:
    files = read_zip(wheel).items()
    return {name: data for name, data in files if "/licenses/" in name or not _UNUSED.search(name)}


def _compiled(files: Files) -> Files:
    source = {name: data for name, data in files.items() if _SELDOM_IMPORTED.match(name)}
    return source | compile_files({name: files[name] for name in files.keys() - source.keys()})


def _self_contained(script: bytes) -> bytes:
    """Pyodide's script without two references, never followed, that a dev server would chase."""
    return re.sub(rb"//# sourceMappingURL=\S+", b"", script).replace(b'import("ws")', b"null")


def _unsigned(glue: bytes) -> bytes:
    """Past 2 GiB, Pyodide reads text and bytes at a negative address, and so garbles them."""
    heads = rb"(function (?:_python2js_ascii|JsvBuffer_assign(?:To|From)Ptr)\([\w,]+\)\{)"
    mended, count = re.subn(heads, rb"\1ptr>>>=0;", glue)
    first = rb"(Module\.python2js_buffer_1d_contiguous=function\((\w+)[\w,]+\)\{)"
    mended, more = re.subn(first, rb"\1\2>>>=0;", mended)
    assert (count, more) == (3, 1), "Pyodide has changed: see whether it still needs this"
    return mended


def _take(files: Files, pattern: re.Pattern[str]) -> Files:
    return {name: files.pop(name) for name in list(files) if pattern.match(name)}


def _modules(files: Files) -> list[str]:
    """The names that `files` make importable, and their top packages, which may have no file."""
    paths = [name.partition(".")[0] for name in files if name.endswith((".py", ".so"))]
    names = {path.removesuffix("/__init__").replace("/", ".") for path in paths}
    return sorted(names | {name.partition(".")[0] for name in names})


def _archives(wheels: Mapping[str, Path], library_extras: Files) -> dict[str, Files]:
    """The packages, by archive. Separate archives download and inflate side by side."""
    files = {STAND_IN.name: STAND_IN.read_bytes()}
    for name in ("numpy", "onnx", "protobuf", "jinja2", "markupsafe", "typing_extensions"):
        files |= _trimmed(wheels[name])
    on_demand = {archive: _take(files, pattern) for archive, pattern in _ON_DEMAND.items()}
    on_demand["library-extras.tgz"] = library_extras
    modules = {archive: _modules(held) for archive, held in on_demand.items()}
    files["_onnxide_on_demand.py"] = _FINDER.read_bytes()
    files["_onnxide_on_demand.json"] = json.dumps(modules).encode()
    return {"numpy.tgz": _take(files, re.compile("numpy")), "support.tgz": files, **on_demand}


def dependency_assets() -> Path:
    """The folder of all assets that do not depend on onnxide's own source."""
    pyodide = node_modules(dev=False) / "pyodide"
    wheels = pinned_wheels()

    def build(folder: Path) -> None:
        say("preparing Pyodide and its packages (once)")
        shutil.copyfile(pyodide / "pyodide.asm.wasm", folder / "pyodide.asm.wasm")
        loader, glue = ((pyodide / x).read_bytes() for x in ("pyodide.mjs", "pyodide.asm.mjs"))
        (folder / "pyodide.mjs").write_bytes(_self_contained(loader))
        (folder / "pyodide.asm.mjs").write_bytes(_unsigned(_self_contained(glue)))
        library = read_zip(pyodide / "python_stdlib.zip")
        extras = _take(library, _SELDOM_IMPORTED)
        write_zip(folder / "python_stdlib.zip", _compiled(library))
        for archive, files in _archives(wheels, extras).items():
            write_tgz(folder / archive, _compiled(files))

    recipe: list[str | Path] = [
        Path(__file__),
        _HERE / "archives.py",
        _HERE / "bytecode.py",
        STAND_IN,
        _FINDER,
    ]
    versions = [
        (pyodide / "package.json").read_text(),
        *map(str, wheels.values()),
        str(compiler()),
    ]
    return cached("assets", [*recipe, *versions], build)


def write_own_archive(path: Path, *, compiled: bool) -> None:
    """onnxide itself. Compiling it, templates and all, takes seconds and saves them at run time."""
    files: Files = {}
    for prefix, folder in OWN_SOURCES.items():
        files |= read_folder(folder, prefix)
    if compiled:
        with tempfile.TemporaryDirectory() as scratch:
            environment = {**os.environ, "PYTHONPATH": str(ROOT / "pkg")}
            run(build_python(), "-c", _COMPILE_TEMPLATES, scratch, env=environment)
            files |= read_folder(Path(scratch), "onnxide/compiled_templates")
        files = compile_files(files)
    write_tgz(path, files)
