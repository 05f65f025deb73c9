"""Finding a Firefox for the tests, and a Vulkan driver for it on a machine with no GPU."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from onnxide_build.conda import conda_prefix
from onnxide_build.shell import BuildError

_CANDIDATES = [
    "firefox",
    "firefox-esr",
    "/Applications/Firefox.app/Contents/MacOS/firefox",
    r"C:\Program Files\Mozilla Firefox\firefox.exe",
]


def find_firefox() -> str:
    chosen = os.environ.get("ONNXIDE_FIREFOX")
    for name in [chosen] if chosen else _CANDIDATES:
        if found := shutil.which(name):
            return found
    raise BuildError(
        "these tests need Firefox. Install it (Debian: `sudo apt-get install firefox-esr "
        "libvulkan1`), or set ONNXIDE_FIREFOX to its path."
    )


def driver_settings() -> dict[str, str]:
    """The variables that give it lavapipe, unless there is a GPU or a driver has been chosen."""
    has_gpu = sys.platform != "linux" or any(Path("/dev/dri").glob("render*"))
    if has_gpu or "VK_DRIVER_FILES" in os.environ:
        return {}
    drivers = conda_prefix("mesa-lavapipe", "WebGPU without a GPU") / "share/vulkan/icd.d"
    return {"VK_DRIVER_FILES": str(next(drivers.glob("lvp_icd*.json")))}
