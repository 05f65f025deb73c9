"""What `python -m onnxide` does for setup, run and check. Each gives its exit status."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import onnxide
from onnxide import dtypes
from onnxide.compiler.placement import Placement
from onnxide.display import example_feeds
from onnxide.dtypes import Array
from onnxide.errors import DeviceError, InputError
from onnxide.ir.context import Options
from onnxide.onnx_io.feeds import host_value
from onnxide.plan.export import read_file
from onnxide.plan.file import replacing
from onnxide.plan.survey import survey
from onnxide.runtime.reports import Profile, ValueInfo
from onnxide.runtime.transport import desktop

_SLOWEST = 12
_FIRST_ITEMS = 6
_DRIVERS = {
    "linux": "Dawn needs Vulkan: libvulkan1, and your GPU's driver or mesa-vulkan-drivers",
    "win32": "Dawn needs a driver with Direct3D 12",
    "darwin": "Dawn needs Metal",
}


async def setup() -> int:
    desktop.install(lambda step: print(step, flush=True))
    found = await onnxide.support()
    if not found.adapter:
        raise DeviceError(f"{found.reason}. {_DRIVERS.get(sys.platform, '')}")
    print(f"Ready. Adapter: {_adapter(found.adapter)}")
    return 0


async def run(
    model: str,
    given: Mapping[str, Array],
    sizes: Mapping[str, int],
    precision: str,
    output: Path | None,
) -> int:
    async with await onnxide.load(model, precision=precision) as session:
        _print_rows(f"Adapter: {_adapter(session.device.info)}")
        feeds = _feeds(session.inputs, given, sizes)
        times = []
        for _ in range(2):
            started = time.perf_counter()
            outputs = await session.run(feeds)
            times.append((time.perf_counter() - started) * 1000)
        _print_rows("Outputs", ([name, _kind(x), _summary(x)] for name, x in outputs.items()))
        if output:
            _save(output, outputs)
        placed = session.placement()
        _print_rows(f"Placement: {_counts(placed)}", _rows(x for x in placed if x.place == "cpu"))
        _print_rows(f"First run, with compiling: {times[0]:.1f} ms. Second: {times[1]:.2f} ms")
        if "timestamp-query" in session.device.features:
            _print_profile(await session.profile(feeds))
        else:
            _print_rows("Profile: none, as the adapter lacks timestamp-query")
    return 0


def check(
    path: Path, given: Mapping[str, Array], sizes: Mapping[str, int], options: Options
) -> int:
    model, _ = read_file(path)
    inputs = [
        ValueInfo(x.name, x.dtype.numpy if x.dtype else None, x.shape, x.sequence, x.optional)
        for x in model.graph.inputs
        if x.name not in model.graph.constants
    ]
    placed, failure = survey(model, options, _feeds(inputs, given, sizes))
    _print_rows("Nodes", _rows(placed))
    _print_rows(f"Placement: {_counts(placed)}")
    if failure:
        raise type(failure)(f"{failure}. If the made-up inputs are why, give --size or --feeds")
    on_cpu = any(each.place == "cpu" for each in placed)
    print("The model runs, but not all on the GPU." if on_cpu else "The model runs on the GPU.")
    return int(on_cpu)


def _feeds(
    inputs: Sequence[ValueInfo], given: Mapping[str, Array], sizes: Mapping[str, int]
) -> dict[str, Any]:
    """`given`, and made-up values of matching sizes for the other inputs."""
    free = {size for x in inputs for size in x.shape or () if isinstance(size, str)}
    for name in sizes.keys() - free:
        raise InputError(f"the model has no free dimension {name!r}; it has {sorted(free)}")
    known: dict[Any, int] = dict(sizes)
    for info in inputs:
        if info.name in given:
            known.update(zip(info.shape or (), _checked(info, given[info.name]).shape))
    rest = [info for info in inputs if info.name not in given]
    named = {n: known[n] for x in rest for n in x.shape or () if isinstance(n, str) and n in known}
    feeds = example_feeds(SimpleNamespace(inputs=rest), named) | dict(given)
    rows = ([name, _kind(x), "given" if name in given else "made up"] for name, x in feeds.items())
    _print_rows("Inputs", rows)
    return feeds


def _checked(info: ValueInfo, feed: Array) -> Array:
    """`check` has no executor to do this."""
    wanted = None if info.dtype is None else dtypes.from_numpy(info.dtype)
    found = dtypes.from_numpy(host_value(feed, wanted).dtype)
    if wanted and found is not wanted:
        raise InputError(f"input {info.name!r} expects {wanted}, but {found} came")
    fits = (size == n or isinstance(size, str) for size, n in zip(info.shape or (), feed.shape))
    if info.shape and not (len(info.shape) == feed.ndim and all(fits)):
        raise InputError(
            f"input {info.name!r} expects shape {list(info.shape)}, but {list(feed.shape)} came"
        )
    return feed


def _save(path: Path, outputs: Mapping[str, Any]) -> None:
    arrays = {name: x for name, x in outputs.items() if isinstance(x, np.ndarray)}
    for name in outputs.keys() - arrays.keys():
        print(f"  {name!r} is no tensor, and is not saved")
    texts = {name: x.astype(str) for name, x in arrays.items() if x.dtype == object}
    with replacing(path) as file:
        np.savez(file, **arrays | texts)  # type: ignore[arg-type]


def _adapter(info: Mapping[str, Any]) -> str:
    names = [info["vendor"], info["device"], info["description"]]
    software = info["isFallbackAdapter"] or info["architecture"] == "software"
    return ", ".join(filter(None, names)) + " (software: it runs on the CPU, slowly)" * bool(
        software
    )


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{'string' if value.dtype.kind in 'OUS' else value.dtype}{list(value.shape)}"
    return f"sequence of {len(value)}" if isinstance(value, list) else type(value).__name__


def _summary(value: Any) -> str:
    if not isinstance(value, np.ndarray) or not value.size:
        return ""
    items = value.flat[:_FIRST_ITEMS].tolist()
    text = " ".join(f"{x:.6g}" if isinstance(x, float) else repr(x) for x in items)
    if value.size <= _FIRST_ITEMS:
        return text
    if value.dtype.kind not in "iuf":
        return f"{text} ..."
    return f"{text} ... min {value.min():.6g}, max {value.max():.6g}"


def _counts(placed: Sequence[Placement]) -> str:
    counts = Counter(each.place for each in placed).most_common()
    return ", ".join(f"{count} {place}" for place, count in counts) or "no nodes"


def _rows(placed: Iterable[Placement]) -> list[list[str]]:
    return [[x.place, x.op, x.node, "" if x.place in ("gpu", "host") else x.reason] for x in placed]


def _print_profile(profile: Profile) -> None:
    slowest = sorted(profile.dispatches, key=lambda each: -each.milliseconds)[:_SLOWEST]
    _print_rows(
        f"Profile: {profile.milliseconds:.3f} ms in {len(profile.dispatches)} dispatches, "
        "the slowest first",
        (
            [
                f"{x.milliseconds:8.3f} ms",
                x.kernel,
                ", ".join(x.nodes[:3]) + ", ..." * len(x.nodes[3:4]),
            ]
            for x in slowest
        ),
    )


def _print_rows(title: str, rows: Iterable[Sequence[str]] = ()) -> None:
    # Names come from the model, and must not steer the terminal.
    table = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*table)]
    print(title)
    for row in table:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
