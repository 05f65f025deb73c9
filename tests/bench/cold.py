"""From a fresh page to MiniLM's first result, by each route, and what that downloads."""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench.jobs import read_job
from tests.bench.measure import Measurement
from tests.bench.workers import python_environment

CASE = "minilm-1x32"


def cold_start(case, folders, start_worker, routes):
    with tempfile.TemporaryDirectory() as plans:
        results = {}
        for route in routes:
            if route == "plan" and (failure := _export(case, folders, Path(plans))):
                results[route] = {"error": failure}
                continue
            with start_worker() as worker:
                worker.server.mounts["/plans"] = Path(plans)
                results[route] = _measure(case, folders, worker, route)
    return results


def _export(case, folders, plans):
    model = folders["/models"] / case.model / "model.onnx"
    command = [sys.executable, "-m", "onnxide", "export", model, "-o", plans / "model.plan"]
    sizes = read_job(folders["/jobs"] / case.name)["freeDimensions"]
    command += ["--size", ",".join(f"{name}={size}" for name, size in sizes.items())]
    done = subprocess.run(command, env=python_environment(), capture_output=True, text=True)
    return done.returncode and (done.stderr or "the export failed")


def _measure(case, folders, worker, route):
    measurement = Measurement(case, folders["/jobs"] / case.name, worker)
    measurement.job["plan"] = "plans/model.plan"
    measurement.prepare([route])
    result = measurement.engines[route]
    if "error" not in result:
        result["cold_ms"] = result["boot_ms"] + result["load_ms"] + result["first_ms"]
    code = [path for path in worker.server.requested if path.startswith(("/product/", "/peer/"))]
    # Under Node, modules come from the disk and the server sees only some of the files.
    if any(path.endswith(".mjs") for path in code):
        files = filter(None, (worker.server.locate(path.partition("?")[0]) for path in code))
        result["gzipped_bytes"] = sum(len(gzip.compress(file.read_bytes(), 6)) for file in files)
    return result
