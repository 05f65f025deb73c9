"""From a page to MiniLM's first result, on a first and a second visit, and what that downloads."""

from __future__ import annotations

import gzip
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from onnxide_bench.cases import Case
from onnxide_bench.jobs import read_job
from onnxide_bench.measure import Measurement
from onnxide_bench.workers import Worker, python_environment

CASE = "minilm-1x32"


def cold_start(
    case: Case,
    folders: Mapping[str, Path],
    start_worker: Callable[[], Worker],
    routes: Sequence[str],
) -> dict[str, Any]:
    """The route "page" needs a browser. With it, the routes for apps get a second visit."""
    with tempfile.TemporaryDirectory() as plans:
        results = {}
        for route in routes:
            if route == "plan" and (failure := _export(case, folders, Path(plans))):
                results[route] = {"error": failure}
                continue
            with start_worker() as worker:
                worker.server.mounts["/plans"] = Path(plans)
                results[route] = _measure(case, folders, worker, route)
                if "page" in routes and route != "python" and "error" not in results[route]:
                    worker.call("revisit")
                    worker.requested.clear()
                    results[f"{route}, second visit"] = _measure(case, folders, worker, route)
    return results


def _export(case: Case, folders: Mapping[str, Path], plans: Path) -> str:
    model = folders["/models"] / str(case.model) / "model.onnx"
    command: list[str | Path] = [
        sys.executable,
        "-m",
        "onnxide",
        "export",
        model,
        "-o",
        plans / "model.plan",
    ]
    sizes = read_job(folders["/jobs"] / case.name)["freeDimensions"]
    command += ["--size", ",".join(f"{name}={size}" for name, size in sizes.items())]
    done = subprocess.run(command, env=python_environment(), capture_output=True, text=True)
    return (done.stderr or "the export failed") if done.returncode else ""


def _measure(case: Case, folders: Mapping[str, Path], worker: Worker, route: str) -> dict[str, Any]:
    measurement = Measurement(case, folders["/jobs"] / case.name, worker)
    measurement.job["plan"] = "plans/model.plan"
    measurement.prepare([route])
    result = measurement.engines[route]
    if "error" not in result:
        result["cold_ms"] = result["boot_ms"] + result["load_ms"] + result["first_ms"]
    code = [path for path in worker.requested if path.startswith(("/product/", "/peer/"))]
    # Under Node, modules come from the disk and the server sees only some of the files.
    if any(path.endswith(".mjs") for path in code):
        files = filter(None, (worker.server.locate(path.partition("?")[0]) for path in code))
        result["gzipped_bytes"] = sum(len(gzip.compress(file.read_bytes(), 6)) for file in files)
    return result
