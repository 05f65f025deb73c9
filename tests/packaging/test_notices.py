"""The bundle and the npm package give the licences of what they redistribute."""

import re

import pytest

from onnxide_build.notices import NAME
from onnxide_build.wheels import pinned_wheels
from tests.packaging import live

pytestmark = pytest.mark.runtimes("chromium")


def test_both_have_the_notices_of_all_that_went_in(dist, tmp_path):
    text = (dist / NAME).read_text(encoding="utf-8")
    assert (live.unpack(dist, tmp_path) / NAME).read_text(encoding="utf-8") == text
    listed = set(re.findall(r"^={100}\n(\S+) \S+ \((?:npm|PyPI)\)", text, re.MULTILINE))
    # One is a font, and one only a dependency of another.
    assert listed >= {*pinned_wheels(), "pyodide", "@fontsource-variable/inter", "@lezer/lr"}
    assert "esbuild" not in listed
    assert "SIL OPEN FONT LICENSE" in text and "PYTHON SOFTWARE FOUNDATION LICENSE" in text
