"""THIRD-PARTY-NOTICES.txt: the licences of all that the bundle redistributes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from onnxide_build.archives import read_zip
from onnxide_build.shell import BuildError
from onnxide_build.wheels import pinned_wheels

NAME = "THIRD-PARTY-NOTICES.txt"

_LICENCE = re.compile(r"(?i)(^|[/_])(licen[cs]e|copying|notice)[^/]*$")

_INTRODUCTION = """\
onnxide's bundle redistributes the software and fonts below, each under its own licence. The Python
packages are trimmed and byte-compiled. The npm package lacks what only the notebook uses.
"""

# Its npm package has no licence file.
_PYODIDE = """\
Pyodide is subject to the terms of the Mozilla Public License, v. 2.0. You can obtain a copy of the
licence at https://mozilla.org/MPL/2.0/, and Pyodide's source at https://github.com/pyodide/pyodide.

assets/pyodide.mjs and assets/pyodide.asm.mjs are their own source form, and are changed: references
to a source map and to the `ws` package are removed, and four addresses are read as unsigned.

Pyodide contains:
- CPython and its standard library, copyright (c) 2001 Python Software Foundation; all rights
  reserved. The text of its licence is below, under typing_extensions. Here the library is split
  and compiled to bytecode. https://docs.python.org/3/license.html has the notices of the software
  that CPython incorporates.
- The libraries behind some of CPython's modules, each under a permissive licence of its own: bzip2,
  Expat, HACL*, libffi, mpdecimal, SQLite, XZ Utils, zlib and Zstandard.
- Emscripten's runtime, under the MIT licence:
  https://github.com/emscripten-core/emscripten/blob/main/LICENSE
"""

# Nor has this one. The text is that of its repository.
_ONNXRUNTIME = """\
MIT License

Copyright (c) Microsoft Corporation

Permission is hereby granted, free of charge, to any person obtaining a copy
of this software and associated documentation files (the "Software"), to deal
in the Software without restriction, including without limitation the rights
to use, copy, modify, merge, publish, distribute, sublicense, and/or sell
copies of the Software, and to permit persons to whom the Software is
furnished to do so, subject to the following conditions:

The above copyright notice and this permission notice shall be included in all
copies or substantial portions of the Software.

THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR
IMPLIED, INCLUDING BUT NOT LIMITED TO THE WARRANTIES OF MERCHANTABILITY,
FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN NO EVENT SHALL THE
AUTHORS OR COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES OR OTHER
LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR OTHERWISE, ARISING FROM,
OUT OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE
SOFTWARE.
"""


def write_notices(path: Path, npm_packages: Iterable[Path]) -> None:
    """`npm_packages` are the folders of those that went into the bundle."""
    sections = [*_wheels(), *sorted(map(_npm_package, npm_packages))]
    rule = "=" * 100
    texts = (f"{rule}\n{title}\n{rule}\n\n{text.strip()}\n" for title, text in sections)
    path.write_text("\n".join([_INTRODUCTION, *texts]), encoding="utf-8")


def _wheels() -> Iterator[tuple[str, str]]:
    for name, wheel in pinned_wheels().items():
        files = {path: data for path, data in read_zip(wheel).items() if _LICENCE.search(path)}
        yield f"{name} {wheel.name.split('-')[1]} (PyPI)", _joined(name, files)


def _npm_package(folder: Path) -> tuple[str, str]:
    manifest = json.loads((folder / "package.json").read_text(encoding="utf-8"))
    name = manifest["name"]
    title = f"{name} {manifest['version']} (npm), {manifest['license']}"
    if name == "pyodide":
        return title, _PYODIDE
    if name == "onnxruntime-common":
        return title, _ONNXRUNTIME
    paths = (path for path in folder.iterdir() if _LICENCE.search(path.name) and path.is_file())
    return title, _joined(name, {path.name: path.read_bytes() for path in paths})


def _joined(package: str, files: dict[str, bytes]) -> str:
    if not files:
        raise BuildError(f"{package} has no licence file: give its notice in {Path(__file__).name}")
    return "\n".join(
        f"--- {name} ---\n\n{files[name].decode().strip()}\n" for name in sorted(files)
    )
