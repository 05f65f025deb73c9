"""The `firefox` runtime. Playwright cannot drive a stock Firefox, so its page reports by itself."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from onnxide_build.firefox import driver_settings, find_firefox

PREFERENCES = {
    "dom.webgpu.enabled": True,
    "gfx.webgpu.ignore-blocklist": True,
    "devtools.console.stdout.content": True,
    "dom.max_script_run_time": 0,
    "media.autoplay.default": 0,
    # A new profile would call many servers. The tests' own has a number and needs no name.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "browser.aboutwelcome.enabled": False,
    "browser.preonboarding.enabled": False,
    "browser.startup.homepage_override.mstone": "ignore",
}


def command(profile, url):
    """The arguments and the environment of a Firefox that shows `url`."""
    lines = [f'user_pref("{name}", {json.dumps(on)});\n' for name, on in PREFERENCES.items()]
    Path(profile, "user.js").write_text("".join(lines))
    arguments = [find_firefox(), "--headless", "--no-remote", "--profile", profile, url]
    return {"args": arguments, "env": os.environ | driver_settings() | {"HOME": str(profile)}}


def serve(url):
    with tempfile.TemporaryDirectory() as profile:
        return subprocess.call(**command(profile, f"{url}/rig/firefox.html"))


if __name__ == "__main__":
    sys.exit(serve(sys.argv[1]))
