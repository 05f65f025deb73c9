"""Finding a Chromium for the tests and benchmarks."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from onnxide_build.shell import BuildError, run, say

FLAGS = ["--enable-unsafe-webgpu", "--disable-gpu-watchdog"]
"""What Chromium needs to offer an adapter without a GPU, and to let that one take its time."""

CANVAS_FLAGS = ["--enable-features=Vulkan", "--use-vulkan=swiftshader", "--use-angle=swiftshader"]
"""What it also needs, without a GPU, to show WebGPU on a canvas."""

VULKAN_FLAGS = [
    "--use-angle=vulkan",
    "--enable-features=Vulkan",
    "--disable-vulkan-surface",
    "--ignore-gpu-blocklist",
    "--enable-gpu",
    "--enable-dawn-features=vulkan_enable_f16_on_nvidia",
]
"""What it needs to use a GPU on headless Linux, with the features that other desktops get."""

_CANDIDATES = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
]

_ASK_PLAYWRIGHT = """
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    print(playwright.chromium.executable_path)
"""


def find_browser(python: str | Path = sys.executable) -> str:
    """The setting, else a browser on PATH, else Playwright's own, which `python` installs."""
    if chosen := os.environ.get("ONNXIDE_BROWSER"):
        if found := shutil.which(chosen):
            return found
        raise BuildError(f"ONNXIDE_BROWSER is {chosen!r}, which is not a program")
    for name in _CANDIDATES:
        if found := shutil.which(name):
            return found
    own = run(python, "-c", _ASK_PLAYWRIGHT).strip()
    if Path(own).exists():
        return own
    say("no Chromium on PATH; installing Playwright's (once)")
    try:
        run(python, "-m", "playwright", "install", "--no-shell", "chromium")
    except BuildError as error:
        raise BuildError(
            f"{error}\n\nThe tests need Chromium or Chrome, and none could be downloaded. Install "
            "one (Debian: `sudo apt-get install chromium`; macOS: `brew install --cask "
            "google-chrome`), or set ONNXIDE_BROWSER to the path of one."
        ) from None
    return own
