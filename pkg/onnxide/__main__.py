"""`python -m onnxide setup | run | check | export`. See docs/desktop.md."""

from __future__ import annotations

import argparse
import asyncio
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onnxide import commands
from onnxide.dtypes import Array
from onnxide.errors import Error
from onnxide.ir.context import Options
from onnxide.ir.target import DEFAULT_LIMITS, Target
from onnxide.plan.export import export


def _numbers(text: str) -> dict[str, int]:
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(name and value.isdecimal() for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER[,NAME=NUMBER], not {text!r}")
    return {name: int(value) for name, _, value in pairs}


def _limits(text: str) -> dict[str, int]:
    limits = _numbers(text)
    for name, value in limits.items():
        if name not in DEFAULT_LIMITS:
            raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(DEFAULT_LIMITS)}")
        if value < DEFAULT_LIMITS[name]:
            raise argparse.ArgumentTypeError(f"every device has a {name} of {DEFAULT_LIMITS[name]}")
    return limits


def _arrays(path: str) -> dict[str, Array]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return dict(archive)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise argparse.ArgumentTypeError(f"cannot read {path} as an .npz file: {error}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m onnxide")
    add = parser.add_subparsers(dest="command", required=True).add_parser
    add("setup", help="fetch Node and Dawn, so that models run on this machine's GPU")
    run = add("run", help="run a model, and print its outputs, placement and profile")
    check = add("check", help="say where each node would run; needs no GPU")
    export = add("export", help="write a plan for loadPlan; needs no GPU")

    def repeated(command: argparse.ArgumentParser, flag: str, help: str, **how: Any) -> None:
        command.add_argument(flag, action="append", default=[], help=help, **how)

    run.add_argument("model", help="the path or URL of an .onnx file")
    run.add_argument("-o", "--output", type=Path, help="an .npz file to save the outputs in")
    for each in (check, export):
        each.add_argument("model", type=Path, help="an .onnx file, with any data files beside it")
        about = "WebGPU limits to require above the defaults"
        repeated(each, "--limit", about, metavar="NAME=N,...", type=_limits)
        features = ["shader-f16", "packed_4x8_integer_dot_product"]
        repeated(each, "--feature", "a feature to use and require", choices=features)
    for each in (run, check):
        about = "arrays by input name; the other inputs are made up"
        each.add_argument("--feeds", default={}, metavar="FEEDS.npz", type=_arrays, help=about)
        repeated(each, "--size", "free dimensions", metavar="NAME=N,...", type=_numbers)
    about = "by default the model's path, ending in .plan"
    export.add_argument("-o", "--output", type=Path, help=about)
    about = "free dimensions of a run to cover"
    repeated(export, "--size", about, metavar="NAME=N,...", type=_numbers)
    repeated(export, "--example", "feeds of a run to cover", metavar="FEEDS.npz", type=_arrays)
    repeated(export, "--keep", "outputs that every run keeps on the GPU", metavar="PATTERN")
    for each in (run, check, export):
        choices = ["model", "float32"]
        each.add_argument("--precision", choices=choices, default="model", help="as in load")
    return parser


def _merged(given: Sequence[dict[str, int]]) -> dict[str, int]:
    return {name: value for each in given for name, value in each.items()}


def _execute(given: argparse.Namespace) -> int:
    if given.command == "setup":
        return asyncio.run(commands.setup())
    sizes = _merged(given.size)
    if given.command == "run":
        return asyncio.run(
            commands.run(given.model, given.feeds, sizes, given.precision, given.output)
        )
    device = Target.of(DEFAULT_LIMITS | _merged(given.limit), given.feature)
    options = Options(device, precision=given.precision)
    if given.command == "check":
        return commands.check(given.model, given.feeds, sizes, options)
    target = given.output or given.model.with_suffix(".plan")
    export(given.model, target, options, sizes=given.size, feeds=given.example, keep=given.keep)
    print(f"wrote {target} ({target.stat().st_size:,} bytes)")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _execute(_parser().parse_args(argv))
    except Error as error:
        sys.stdout.flush()
        print(f"onnxide: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
