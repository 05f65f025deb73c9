"""The packed npm tarball in Firefox: its worker, its caches, pictures and a saved plan."""

import json
import queue
import shutil
import subprocess
from http import HTTPStatus
from pathlib import Path

import numpy as np
import pytest

from onnxide_build.server import Handler, Server
from tests.packaging import live
from tests.rig import firefox
from tests.rig.models import make_model, node, random_array

pytestmark = pytest.mark.runtimes("firefox")


def test_a_first_visit_starts_a_worker_and_a_second_none(dist, tmp_path):
    posted = queue.SimpleQueue()

    class Listening(Handler):
        def do_POST(self):
            posted.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.begin(HTTPStatus.NO_CONTENT, 0, {})

    feeds, one = {"x": random_array((1, 3, 6, 8))}, {"one": np.float32(1)}
    model = make_model(node("Sub", "one x"), feeds, one)
    (tmp_path / "negative.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "index.html").write_text(
        '<!doctype html><script type=module src="visits.js"></script>'
    )
    shutil.copy(Path(__file__).with_name("visits.js"), tmp_path)
    (profile := tmp_path / "profile").mkdir()
    mounts = {"/": tmp_path, "/onnxide": live.unpack(dist, tmp_path)}
    with (
        Server(mounts, headers=live.POLICY, handler=Listening) as site,
        subprocess.Popen(**firefox.command(profile, site.url)) as browser,
    ):
        try:
            visits = [posted.get(timeout=300) for _ in range(2)]
        finally:
            browser.kill()
    pixel = [55, 205, 155, 255]
    assert visits == [{"pixels": [pixel] * 2, "workers": 1}, {"pixels": [pixel], "workers": 0}]
