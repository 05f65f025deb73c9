import json
import os
import subprocess
from base64 import b64decode, b64encode
from pathlib import Path

import numpy as np
import pytest

from onnxide_build.node import node_modules, runtime_node


@pytest.fixture(scope="session")
def web_oracle():
    """`oracle`, for operators that only onnxruntime's GPU providers have. It needs Dawn."""
    here = Path(__file__).parent
    dawn = (here.parent / "rig" / "dawn.mjs").as_uri()
    modules = os.environ.get("ONNXIDE_NODE_MODULES") or str(node_modules())
    with subprocess.Popen(
        [runtime_node(), "--liftoff-only", "--import", dawn, here / "web_oracle.mjs"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"ONNXIDE_NODE_MODULES": modules},
    ) as process:

        def run(model, feeds):
            arrays = {name: np.asarray(x) for name, x in feeds.items()}
            request = {
                "model": b64encode(model.SerializeToString()).decode(),
                "feeds": {
                    name: (x.dtype.name, x.shape, b64encode(x.tobytes()).decode())
                    for name, x in arrays.items()
                },
            }
            print(json.dumps(request), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            assert "outputs" in reply, reply["error"]
            return {
                name: np.frombuffer(b64decode(data), kind).reshape(shape)
                for name, (kind, shape, data) in reply["outputs"].items()
            }

        yield run
