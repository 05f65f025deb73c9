"""A whole benchmark: prepare the cases side by side, then time them one by one."""

from __future__ import annotations

import json
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from onnxide_bench import cold, jobs, report
from onnxide_bench.cases import CASES, Case
from onnxide_bench.measure import Measurement
from onnxide_bench.models.sources import cache_folder, pack_home
from onnxide_bench.report import Record
from onnxide_bench.workers import Failure, Worker
from onnxide_build.browser import FLAGS, VULKAN_FLAGS
from onnxide_build.bundle import bundle
from onnxide_build.dependants import TRANSFORMERS_4, unpacked
from onnxide_build.node import node_modules
from onnxide_build.shell import say


def prepare(cases: Sequence[Case], folder: Path, at_once: int) -> dict[str, str]:
    """Write each case's files. Gives the errors, by case: one model must not cost the others."""
    names = list(dict.fromkeys(case.name for case in cases))
    # Cases that share a model wait for one another.
    with ProcessPoolExecutor(min(2 * at_once, len(names))) as pool:
        errors = pool.map(partial(_prepare, folder), names)
        return {name: error for name, error in zip(names, errors) if error}


def _prepare(folder: Path, name: str) -> str:
    start = time.monotonic()
    try:
        jobs.prepare(next(case for case in CASES if case.name == name), folder / name)
    except Exception as error:
        say(f"{name} could not be prepared: {str(error)[-1500:]}")
        return repr(error)
    if (seconds := time.monotonic() - start) > 10:
        say(f"prepared {name} in {seconds:.0f} s")
    return ""


def _choose_worker(
    arguments: Namespace, folders: Mapping[str, Path]
) -> tuple[Callable[[], Worker], Record]:
    """What starts a worker, and the adapter that it gets. A stock browser's, if it has a GPU."""
    start = partial(Worker, arguments.runtime, folders, arguments.time_limit)
    if arguments.runtime == "chromium":
        flags = [*VULKAN_FLAGS] if sys.platform == "linux" else []
        # This one only stops timestamps from being rounded.
        flags += ["--enable-webgpu-developer-features"] * arguments.profile
        with start(flags) as worker, suppress(Failure):
            worker.time_limit = 30  # With no GPU, the request may never be answered.
            return partial(start, flags), worker.call("adapter")
        say("Chromium found no GPU, so this measures its software adapter")
        start = partial(start, FLAGS)
    with start() as worker:
        return start, worker.call("adapter")


def _run_wave(
    cases: Sequence[Case], folder: Path, start_worker: Callable[[], Worker], arguments: Namespace
) -> Iterator[Record]:
    """Loading is slow and uses one core, so cases load side by side. They are timed one by one."""
    engines = ["python", *(f"python: {entries}" for entries in arguments.tuning)]
    engines += ["javascript"] * arguments.js + ["peer"] * (not arguments.no_peer)
    with ExitStack() as workers:
        measurements = [
            Measurement(case, folder / case.name, workers.enter_context(start_worker()))
            for case in cases
        ]
        pool = ThreadPoolExecutor(len(cases))
        list(pool.map(lambda measurement: measurement.prepare(engines), measurements))
        for measurement in measurements:
            measurement.time(arguments.seconds)
            if arguments.profile:
                measurement.profile()
            yield measurement.result
        list(pool.map(lambda measurement: measurement.worker.close(), measurements))


def _save(results: Record, arguments: Namespace) -> None:
    profiles = [
        report.profile(f"{case['case']}, {name}", engine["profile"], arguments.longest)
        for case in results["cases"]
        for name, engine in case["engines"].items()
        if "profile" in engine
    ]
    files = {"results.json": json.dumps(results), "results.md": report.markdown(results)}
    files |= {"profiles.txt": "\n".join(profiles) + "\n"} if profiles else {}
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (arguments.out / name).write_text(text, encoding="utf-8")


def benchmark(arguments: Namespace, scratch: Path) -> bool:
    """Whether onnxide gave the right result everywhere."""
    began = time.monotonic()
    cold_cases = [case for case in CASES if case.name == cold.CASE and "cold" in arguments.names]
    unprepared = prepare([*arguments.cases, *cold_cases], scratch, arguments.jobs)
    cases = [case for case in arguments.cases if case.name not in unprepared]
    modules = Path(os.environ.get("ONNXIDE_NODE_MODULES") or node_modules())
    os.environ["ONNXIDE_NODE_MODULES"] = str(modules)
    product, peer = Path(os.environ.get("ONNXIDE_BUILD") or bundle()), modules / "onnxruntime-web"
    folders = {"/product": product.resolve(), "/peer": peer / "dist"}
    folders |= {"/models": cache_folder(), "/jobs": scratch}
    if any(case.app for case in cases):
        holder = modules if pack_home() else unpacked(TRANSFORMERS_4)
        folders["/transformers"] = holder / "@huggingface" / "transformers" / "dist"
    start_worker, adapter = _choose_worker(arguments, folders)
    print(adapter["vendor"], adapter["architecture"], *adapter["features"], flush=True)
    results: Record = {
        "adapter": adapter,
        "runtime": "Node and Dawn" if arguments.runtime == "node" else "Chromium",
        "peer": json.loads((peer / "package.json").read_text())["version"],
        "redrawn": bool(pack_home()),
        "jobs": min(arguments.jobs, len(cases)),
        "cases": [],
        "unprepared": unprepared,
    }
    for start in range(0, len(cases), arguments.jobs):
        wave = cases[start : start + arguments.jobs]
        for result in _run_wave(wave, scratch, start_worker, arguments):
            results["cases"].append(result)
            _save(results, arguments)
            row = " | ".join(filter(None, report.speed_row(result).values()))
            print(f"{time.monotonic() - began:4.0f} s  {row}", flush=True)
    for case in cold_cases:
        page = ["page"] * (arguments.runtime != "node")
        routes = ["python", *page, "plan", *["peer"] * (not arguments.no_peer)]
        results["cold"] = cold.cold_start(case, folders, start_worker, routes)
    _save(results, arguments)
    print(f"\n{report.markdown(results)}\nThe results are in {arguments.out}")
    groups = [*(result["engines"] for result in results["cases"]), results.get("cold", {})]
    failed = any("error" in group[name] for group in groups for name in group if "peer" not in name)
    return not (failed or unprepared)
