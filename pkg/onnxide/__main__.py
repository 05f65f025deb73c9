"""`python -m onnxide export model.onnx`: write a plan that runs in a browser with no Python."""

from __future__ import annotations

import argparse
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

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
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise argparse.ArgumentTypeError(f"cannot read {path} as an .npz file: {error}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m onnxide")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("export", help="write a plan for loadPlan").add_argument
    add("model", type=Path, help="an .onnx file, with any data files beside it")
    add("-o", "--output", type=Path, help="by default the model's path, ending in .plan")

    def repeated(flag: str, metavar: str | None, help: str, **how: object) -> None:
        add(flag, action="append", default=[], metavar=metavar, help=help, **how)  # type: ignore[arg-type]

    repeated("--size", "NAME=N,...", "free dimensions of a run to cover", type=_numbers)
    repeated("--example", "FEEDS.npz", "feeds of a run to cover", type=_arrays)
    repeated("--keep", "PATTERN", "outputs that every run keeps on the GPU")
    repeated("--limit", "NAME=N,...", "WebGPU limits to require above the defaults", type=_limits)
    features = ["shader-f16", "packed_4x8_integer_dot_product"]
    repeated("--feature", None, "a feature to use and require", choices=features)
    add("--precision", choices=["model", "float32"], default="model", help="as in load")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    target = arguments.output or arguments.model.with_suffix(".plan")
    limits = DEFAULT_LIMITS | {k: v for given in arguments.limit for k, v in given.items()}
    try:
        export(
            arguments.model,
            target,
            Options(Target.of(limits, arguments.feature), precision=arguments.precision),
            sizes=arguments.size,
            feeds=arguments.example,
            keep=arguments.keep,
        )
    except Error as error:
        print(f"onnxide: {error}", file=sys.stderr)
        return 1
    print(f"wrote {target} ({target.stat().st_size:,} bytes)")
    return 0


if __name__ == "__main__":
    sys.exit(main())
