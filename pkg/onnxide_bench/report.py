"""Results as Markdown tables."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

Record = dict[str, Any]
_TITLES = {"python": "Python", "javascript": "JavaScript", "peer": "Peer"}


def markdown(report: Record) -> str:
    adapter = report["adapter"]
    name = " ".join(
        filter(None, (adapter[key] for key in ("vendor", "architecture", "description")))
    )
    weights = "redrawn" if report["redrawn"] else "real"
    parts = [f"{name}; {report['runtime']}; {weights} weights; onnxruntime-web {report['peer']}"]
    if cases := report["cases"]:
        parts += [_table(map(speed_row, cases)), _summary(cases), _table(map(_cost_row, cases))]
        parts += [f"{report['jobs']} cases loaded at a time; timed runs had the GPU to themselves."]
    if cold := report.get("cold"):
        parts.append(_table(_cold_row(*item) for item in cold.items()))
    parts += [*map(failures, cases), failures({"case": "cold", "engines": cold or {}})]
    parts += [f"- {case}: {_brief(error)}" for case, error in report["unprepared"].items()]
    return "\n\n".join(filter(None, parts)) + "\n"


def ratio(case: Record, engine: str = "python") -> float | None:
    ours, peer = (case["engines"].get(name, {}).get("ms") for name in (engine, "peer"))
    return peer / ours if ours and peer else None


def speed_row(case: Record) -> dict[str, str]:
    measured, target = ratio(case), case["target"]
    judged = measured or ratio(case, "javascript")
    verdict = "" if judged is None or target is None or judged >= target else " (missed)"
    return {
        "Case": case["case"],
        **{f"{_TITLES.get(name, name)}, ms": _time(case, name) for name in case["engines"]},
        "Peer's mode": case["engines"].get("peer", {}).get("mode", ""),
        "Ratio": _number(measured, ".2f"),
        "Ratio, JavaScript": _number(ratio(case, "javascript"), ".2f"),
        "Target": _number(target, "g") + verdict,
    }


def _time(case: Record, name: str) -> str:
    engine = case["engines"].get(name, {})
    if "ms" not in engine:
        return "failed" if "error" in engine else ""
    (low, high), median = engine["quartiles"], engine["ms"]
    text = f"{median:.{3 if median < 1 else 2 if median < 100 else 0}f}"
    text += f" ±{(high - low) / 2 / median:.0%}" if engine["samples"] > 1 else " (one sample)"
    if case["flops"] > 1e9:
        text += f" ({case['flops'] / median / 1e9:.3g} TFLOP/s)"
    return text + (f" ({1000 / median:.0f} tokens/s)" if case["steps"] else "")


def _summary(cases: list[Record]) -> str:
    note = "Times are medians, ± half the range between the quartiles."
    # The peer captures a graph only if it has every node on the GPU.
    ratios = {
        case["case"]: measured
        for case in cases
        if case["broad"]
        and (measured := ratio(case))
        and case["engines"]["peer"]["mode"] == "captured"
    }
    if len(ratios) < 2:
        return note
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    return (
        f"{note} Over the {len(ratios)} broad cases that the peer runs wholly on the GPU, the "
        f"geometric mean is **{mean:.2f}** (target 2.5), "
        f"and the worst is {worst} at {ratios[worst]:.2f}."
    )


def _cost_row(case: Record) -> dict[str, str]:
    engines = case["engines"]
    ours, peer = engines.get("python") or engines.get("javascript", {}), engines.get("peer", {})

    def both(key: str, unit: float = 1) -> str:
        return " / ".join(_number(side.get(key), ".0f", unit) or "-" for side in (ours, peer))

    return {
        "Case (onnxide / peer)": case["case"],
        "Nodes": str(case["nodes"]),
        "Dispatches": both("dispatches"),
        "Peak GPU MB": both("peak_bytes", 1e6),
        "Load, ms": both("load_ms"),
        "First run, ms": both("first_ms"),
        "Of which trace": _number(ours.get("trace_ms"), ".0f"),
    }


def _cold_row(route: str, result: Record) -> dict[str, str]:
    times = {"Start": "boot", "Load": "load", "First run": "first", "In all": "cold"}
    times["Longest task over 50"] = "longest_task"
    return {
        "Cold start of MiniLM": route,
        "Code, gzipped kB": _number(result.get("gzipped_bytes"), ",.0f", 1e3),
        **{f"{title}, ms": _number(result.get(f"{key}_ms"), ".0f") for title, key in times.items()},
    }


def failures(case: Record) -> str:
    errors = {name: engine.get("error") for name, engine in case["engines"].items()}
    return "\n".join(
        f"- {case['case']}, {name}: {_brief(error)}" for name, error in errors.items() if error
    )


def _brief(error: str) -> str:
    """Its end; the JSON has it whole."""
    return " ".join(error.split())[-300:]


def profile(title: str, dispatches: list[tuple[str, list[str], float]], longest: int) -> str:
    """GPU time by kernel, and the longest dispatches."""
    kernels = defaultdict(list)
    for kernel, _, milliseconds in dispatches:
        kernels[kernel].append(milliseconds)
    total = sum(map(sum, kernels.values()))
    lines = [f"{title}: {len(dispatches)} dispatches, {total:.3f} ms on the GPU"]
    for kernel, times in sorted(kernels.items(), key=lambda item: -sum(item[1])):
        lines.append(f"  {sum(times) * 1e3:9.1f} us in {len(times):4} x {kernel}")
    ranked = sorted(enumerate(dispatches), key=lambda item: -item[1][2])
    for index, (kernel, nodes, milliseconds) in sorted(ranked[:longest]):
        lines.append(f"  #{index:<4}{milliseconds * 1e3:9.1f} us {kernel} {' '.join(nodes)[:70]}")
    return "\n".join(lines)


def _number(value: float | None, form: str, unit: float = 1) -> str:
    return "" if value is None else format(value / unit, form)


def _table(rows: Iterable[dict[str, str]]) -> str:
    """Without the columns that are empty throughout."""
    rows = list(rows)
    titles = list(dict.fromkeys(title for row in rows for title in row))
    titles = [title for title in titles if any(row.get(title) for row in rows)]
    lines = [titles, ["---"] * len(titles), *([row.get(t, "") for t in titles] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
