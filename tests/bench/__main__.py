"""onnxide beside onnxruntime-web's native WebGPU provider."""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from onnxide_build.shell import ROOT
from tests.bench import cold, report
from tests.bench.cases import CASES
from tests.bench.measure import Measurement
from tests.bench.workers import Worker

GROUPS = {
    "all": [*(case.name for case in CASES), "cold"],
    "small": [case.name for case in CASES if case.small],
    "headline": [case.name for case in CASES if case.headline],
    "targets": [case.name for case in CASES if case.target],
}


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python build.py bench",
        description=__doc__,
        epilog=f"cases: {' '.join(GROUPS['all'])}",
    )
    add = parser.add_argument
    add("cases", nargs="*", default=["all"], help=f"names, patterns or groups: {', '.join(GROUPS)}")
    add("--runtime", choices=["node", "chromium"], default="node", help="node uses Dawn")
    add("--no-peer", action="store_true", help="leave out onnxruntime-web")
    add("--no-js", action="store_true", help="leave out the JavaScript API")
    add("--profile", action="store_true", help="print GPU time by kernel and by dispatch")
    add("--longest", type=int, default=12, metavar="N", help="dispatches to list in a profile")
    add("--seconds", type=float, default=0.9, help="time to spend on each engine in each case")
    add("--time-limit", type=float, default=900, help="seconds after which a step counts as hung")
    add("--jobs", type=int, default=max(os.cpu_count() // 2, 1), help="cases that load at a time")
    add("--out", type=Path, default=ROOT / ".build" / "bench", help="where the results go")
    add("--pack", type=Path, metavar="DIR", help="pack the cases for an offline Linux GPU host")
    add("--unpacked", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    arguments.names = []
    for pattern in arguments.cases:
        found = GROUPS.get(pattern) or [name for name in GROUPS["all"] if fnmatch(name, pattern)]
        if not found:
            parser.error(f"no case matches {pattern!r}")
        arguments.names += found
    chosen = [case for case in CASES if case.name in arguments.names]
    is_packed = arguments.pack or arguments.unpacked
    arguments.cases = [case for case in chosen if case.redrawable or not is_packed]
    return arguments


def prepare_files(cases, arguments, scratch):
    """The folders that a worker's server offers."""
    if arguments.unpacked:
        from tests.bench.unpack import refill_cases

        modules, product = Path(os.environ["ONNXIDE_NODE_MODULES"]), os.environ["ONNXIDE_BUILD"]
        models, jobs = refill_cases(cases, arguments.unpacked)
    else:
        from onnxide_build.bundle import bundle
        from onnxide_build.node import node_modules
        from tests.bench.jobs import write_expected, write_job
        from tests.models.sources import cache_folder

        modules = Path(os.environ.get("ONNXIDE_NODE_MODULES") or node_modules())
        os.environ["ONNXIDE_NODE_MODULES"] = str(modules)
        product, models, jobs = os.environ.get("ONNXIDE_BUILD") or bundle(), cache_folder(), scratch
        for case in cases:
            write_expected(jobs / case.name, write_job(case, jobs / case.name))
    peer = modules / "onnxruntime-web" / "dist"
    return {"/product": Path(product).resolve(), "/peer": peer, "/models": models, "/jobs": jobs}


def run_wave(cases, folders, start_worker, engines, arguments):
    """Loading is slow and uses one core, so cases load side by side. They are timed one by one."""
    with ExitStack() as workers:
        measurements = [
            Measurement(case, folders["/jobs"] / case.name, workers.enter_context(start_worker()))
            for case in cases
        ]
        pool = ThreadPoolExecutor(len(cases))
        list(pool.map(lambda measurement: measurement.prepare(engines), measurements))
        for measurement in measurements:
            measurement.time(arguments.seconds)
            if arguments.profile:
                measurement.profile()
            yield measurement.result


def benchmark(arguments, scratch):
    """Returns whether onnxide gave the right result everywhere."""
    cases = arguments.cases
    cold_cases = [case for case in CASES if case.name == cold.CASE and "cold" in arguments.names]
    folders = prepare_files(cases + cold_cases, arguments, scratch)
    start_worker = partial(Worker, arguments.runtime, folders, arguments.time_limit)
    peer = ["peer"] * (not arguments.no_peer)
    engines = ["python", *["javascript"] * (not arguments.no_js), *peer]
    with start_worker() as worker:
        adapter = worker.call("adapter")
    print(adapter["description"] or adapter["vendor"], *adapter["features"], flush=True)
    results = {
        "adapter": adapter,
        "runtime": "Node and Dawn" if arguments.runtime == "node" else "Chromium",
        "peer": json.loads((folders["/peer"].parent / "package.json").read_text())["version"],
        "redrawn": bool(arguments.unpacked),
        "jobs": min(arguments.jobs, len(cases)),
        "cases": [],
    }

    def save():
        arguments.out.mkdir(parents=True, exist_ok=True)
        (arguments.out / "results.json").write_text(json.dumps(results))
        (arguments.out / "results.md").write_text(report.markdown(results), encoding="utf-8")

    for start in range(0, len(cases), arguments.jobs):
        wave = cases[start : start + arguments.jobs]
        for result in run_wave(wave, folders, start_worker, engines, arguments):
            results["cases"].append(result)
            save()
            print(" | ".join(report.speed_row(result).values()), flush=True)
    for case in cold_cases:
        results["cold"] = cold.cold_start(case, folders, start_worker, ["python", "plan", *peer])
        save()
    print(f"\n{report.markdown(results)}")
    for result in results["cases"]:
        if "profile" in result:
            print(report.profile(result, arguments.longest))
    groups = [*(result["engines"] for result in results["cases"]), results.get("cold", {})]
    return not any("error" in group[name] for group in groups for name in group if name != "peer")


def main():
    arguments = parse_arguments()
    if arguments.pack:
        from tests.bench.pack import pack

        return pack(arguments.cases, arguments.pack)
    with tempfile.TemporaryDirectory(prefix="onnxide-bench-") as scratch:
        sys.exit(0 if benchmark(arguments, Path(scratch)) else 1)


main()
