"""onnxide beside onnxruntime-web's native WebGPU provider."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from onnxide_bench import runner
from onnxide_bench.cases import CASES
from onnxide_bench.models.sources import pack_home
from onnxide_bench.pack import loads
from onnxide_build.shell import ROOT, BuildError

GROUPS = {
    "all": [*(case.name for case in CASES), "cold"],
    "apps": [case.name for case in CASES if case.app],
    "broad": [case.name for case in CASES if case.broad],
    "small": [case.name for case in CASES if case.small],
    "targets": [case.name for case in CASES if case.target],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python build.py bench",
        description=__doc__,
        epilog=f"cases: {' '.join(GROUPS['all'])}",
    )
    add = parser.add_argument
    add("cases", nargs="*", default=["all"], help=f"names, patterns or groups: {', '.join(GROUPS)}")
    add("--runtime", choices=["chromium", "node"], default="chromium", help="node uses Dawn")
    add("--no-peer", action="store_true", help="leave out onnxruntime-web")
    add("--js", action="store_true", help="time the JavaScript API too")
    add(
        "--tuning",
        action="append",
        default=[],
        metavar="'NAME=VALUE, ...'",
        help="also time with these entries of the tuning table; may be repeated",
    )
    add("--profile", action="store_true", help="write GPU time by kernel to profiles.txt")
    add("--longest", type=int, default=6, metavar="N", help="dispatches to list in a profile")
    add("--seconds", type=float, default=0.9, help="time to spend on each engine in each case")
    add("--time-limit", type=float, default=900, help="seconds after which a step counts as hung")
    add(
        "--jobs",
        type=int,
        default=max((os.cpu_count() or 1) * 3 // 4, 1),
        help="cases that load at a time",
    )
    add("--out", type=Path, default=ROOT / ".build" / "bench", help="where the results go")
    add("--prepare", action="store_true", help="only make the models and the oracle's results")
    add = parser.add_argument_group("for a Linux GPU host with no network").add_argument
    add("--pack", type=Path, metavar="DIR", help="write what the cases need there")
    add("--load-megabytes", type=float, default=60, metavar="MB", help="the most in one load")
    add("--bytecode", action="store_true", help="pack onnxide compiled, as it is released")
    add("--shelve", type=Path, nargs="+", default=[], metavar="FILE", help="keep what a host made")
    arguments = parser.parse_args()
    arguments.names = []
    for pattern in arguments.cases:
        found = GROUPS.get(pattern) or [name for name in GROUPS["all"] if fnmatch(name, pattern)]
        if not found:
            parser.error(f"no case matches {pattern!r}")
        arguments.names += found
    chosen = [case for case in CASES if case.name in arguments.names]
    chosen = [case for case in chosen if not case.app or arguments.runtime == "chromium"]
    is_packed = arguments.pack or pack_home()
    arguments.cases = [case for case in chosen if case.redrawable or not is_packed]
    return arguments


def main() -> bool:
    arguments = parse_arguments()
    for archive in arguments.shelve:
        loads.shelve(archive)
    if arguments.pack:
        loads.pack(arguments.cases, arguments.pack, arguments.load_megabytes, arguments.bytecode)
    if arguments.pack or arguments.shelve:
        return True
    with tempfile.TemporaryDirectory(prefix="onnxide-bench-") as scratch:
        if arguments.prepare:
            return not runner.prepare(arguments.cases, Path(scratch), arguments.jobs)
        return runner.benchmark(arguments, Path(scratch))


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except BuildError as error:
        sys.exit(str(error))
