"""Wheels: the pinned ones that run under Pyodide, and onnxide's own."""

from __future__ import annotations

import tempfile
from pathlib import Path

from onnxide_build.cache import cached
from onnxide_build.environments import build_python
from onnxide_build.shell import ROOT, run, say

PYTHON_VERSION = "3.14"
"""The Python inside the Pyodide that web/package.json pins."""

_WASM = "pyemscripten_2026_0_wasm32"

# Name, version, platform and SHA-256.
_PINS = [
    ("numpy", "2.6.0rc1", _WASM,
     "e716de8a724cf127b8a0accf200d13cc1f985021dfa99894085ea60c16755da8"),
    ("onnx", "1.24.0", _WASM,
     "5dc20177b8424cbba1faf92710c3f7a736e2818563697b438253d6628c6090f0"),
    ("protobuf", "7.37.1", _WASM,
     "4bd055200f6efc2ce1a7bdfc73c9849092b2c12b3a3f6be4d39cc1d1c4a7331d"),
    ("jinja2", "3.1.6", _WASM,
     "85ece4451f492d0c13c5dd7c13a64681a86afae63a5f347908daf103ce6d2f67"),
    ("typing_extensions", "4.16.0", _WASM,
     "481caa481374e813c1b176ada14e97f1f67a4539ce9cfeb3f350d78d6370c2e8"),
    # It has no pure wheel, but any of its wheels works once the C speed-up is taken out.
    ("markupsafe", "3.0.4", "win_amd64",
     "c1bc67752d5f21013cfe430df4062441714eab79f65a6a05e01505957e9c35fe"),
]  # fmt: skip

_MICROPIP = (
    "micropip",
    "0.11.1",
    _WASM,
    "768de165adb8e66906039d8fec4127a57f522dfdf8e6fbff877a4616941ecfd3",
)

# Not in the bundle: the versions of a stock Pyodide, as far as PyPI has wheels of them that run
# there. Tests install onnxide's wheel beside them.
_STOCK_PINS = [
    ("protobuf", "7.34.1", _WASM,
     "bb3812cd53aefea2b028ef42bd780f5b96407247f20c6ef7c679807e9d188f11"),
    ("typing_extensions", "4.15.0", _WASM,
     "f0fa19c6845758ab08074a0cfa8b7aecb71c999ca73d62883bc25cc018c4e548"),
    ("markupsafe", "3.0.3", "win_amd64",
     "bdc919ead48f234740ad807933cdf545180bfbe9342c2bb451556db2ed958581"),
    _MICROPIP,
]  # fmt: skip

OWN_SOURCES = {
    "onnxide": ROOT / "pkg" / "onnxide",
    "onnxide/templates": ROOT / "templates",
}
"""Where the package's folders come from, as pyproject.toml lays them out."""


def pinned_wheels() -> dict[str, Path]:
    """Each pinned wheel by name, downloaded and checked against its hash on first use."""
    return _downloaded(_PINS)


def micropip_wheel() -> Path:
    """What the notebook's `%pip` runs on."""
    return _downloaded([_MICROPIP])["micropip"]


def compiled_wheel() -> Path:
    """A small WebAssembly wheel that is not in the bundle, for tests of `%pip`."""
    checksum = "fa1b787362a3856e63dd2b89449f6c384d55ee1beb8f94f4bcc871b40f02462c"
    return _downloaded([("contourpy", "1.4.0", _WASM, checksum)])["contourpy"]


def stock_wheels() -> dict[str, Path]:
    """The nearest that PyPI has to the packages of a stock Pyodide."""
    return pinned_wheels() | _downloaded(_STOCK_PINS)


def _downloaded(pins: list[tuple[str, str, str, str]]) -> dict[str, Path]:
    def download(folder: Path) -> None:
        say("downloading the wheels for Pyodide (once)")
        for wanted in sorted({platform for _, _, platform, _ in pins}):
            with tempfile.TemporaryDirectory() as scratch:
                listing = Path(scratch, "requirements.txt")
                listing.write_text(
                    "".join(
                        f"{name}=={version} --hash=sha256:{checksum}\n"
                        for name, version, platform, checksum in pins
                        if platform == wanted
                    )
                )
                run(
                    *(build_python(), "-m", "pip", "download", "--quiet", "--no-deps"),
                    *("--require-hashes", "--requirement", listing, "--dest", folder),
                    *("--only-binary=:all:", "--platform", wanted),
                    *("--python-version", PYTHON_VERSION),
                )

    folder = cached("wheels", [repr(pins)], download)
    return {name: next(folder.glob(f"{name}-*.whl")) for name, *_ in pins}


def build_wheel(folder: Path) -> Path:
    """Build onnxide's wheel into `folder`."""
    run(build_python(), "-m", "hatchling", "build", "--target", "wheel", "--directory", folder)
    return next(folder.glob("onnxide-*.whl"))
