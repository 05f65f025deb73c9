"""Results as Markdown tables."""

import statistics
from collections import defaultdict


def markdown(report):
    adapter = report["adapter"]
    name = " ".join(filter(None, (adapter[key] for key in ("vendor", "device", "description"))))
    weights = "redrawn" if report["redrawn"] else "real"
    parts = [f"{name}; {report['runtime']}; {weights} weights; onnxruntime-web {report['peer']}"]
    if cases := report["cases"]:
        parts += [_table(map(speed_row, cases)), _geometric_mean(cases)]
        parts += [_table(map(_cost_row, cases))]
        parts += [f"{report['jobs']} cases loaded at a time; timed runs had the GPU to themselves."]
    if cold := report.get("cold"):
        parts.append(_table(_cold_row(*item) for item in cold.items()))
    parts += [*map(failures, cases), failures({"case": "cold", "engines": cold or {}})]
    return "\n\n".join(filter(None, parts)) + "\n"


def ratio(case, engine="python"):
    ours, peer = (case["engines"].get(name, {}).get("ms") for name in (engine, "peer"))
    return peer / ours if ours and peer else None


def speed_row(case):
    measured, target = ratio(case), case["target"]
    verdict = "" if measured is None or target is None or measured >= target else " (missed)"
    return {
        "Case": case["case"],
        "Python, ms": _time(case, "python"),
        "JavaScript, ms": _time(case, "javascript"),
        "Peer, ms": _time(case, "peer"),
        "Peer's mode": case["engines"].get("peer", {}).get("mode", ""),
        "Peer / Python": _number(measured, ".2f"),
        "Peer / JavaScript": _number(ratio(case, "javascript"), ".2f"),
        "Target": _number(target, "g") + verdict,
    }


def _time(case, name):
    engine = case["engines"].get(name, {})
    if "ms" not in engine:
        return "failed" if "error" in engine else ""
    (low, high), median = engine["quartiles"], engine["ms"]
    text = f"{median:.{3 if median < 1 else 2 if median < 100 else 0}f}"
    text += f" ±{(high - low) / 2 / median:.0%}" if engine["samples"] > 1 else " (one sample)"
    if case["flops"] > 1e9:
        text += f" ({case['flops'] / median / 1e9:.3g} TFLOP/s)"
    return text + (f" ({1000 / median:.0f} tokens/s)" if case["steps"] else "")


def _geometric_mean(cases):
    ratios = [ratio(case) for case in cases if case["headline"] and ratio(case)]
    note = "Times are medians, ± half the range between the quartiles."
    if len(ratios) < 2:
        return note
    mean = statistics.geometric_mean(ratios)
    return f"{note} Geometric mean of {len(ratios)} headline cases: {mean:.2f} (target 2)."


def _cost_row(case):
    ours, peer = (case["engines"].get(name, {}) for name in ("python", "peer"))

    def both(key, unit=1):
        return " / ".join(_number(side.get(key), ".0f", unit) or "-" for side in (ours, peer))

    return {
        "Case (onnxide / peer)": case["case"],
        "Nodes": str(case["nodes"]),
        "Dispatches": both("dispatches"),
        "Peak GPU MB": both("peak_bytes", 1e6),
        "Pyodide's boot, ms": _number(ours.get("pyodide_ms"), ".0f"),
        "With imports": _number(ours.get("boot_ms"), ".0f"),
        "Load, ms": both("load_ms"),
        "First run, ms": both("first_ms"),
        "Of which trace": _number(ours.get("trace_ms"), ".0f"),
    }


def _cold_row(route, result):
    times = {"Start": "boot", "Load": "load", "First run": "first", "In all": "cold"}
    return {
        "Cold start of MiniLM": route,
        "Code, gzipped kB": _number(result.get("gzipped_bytes"), ",.0f", 1e3),
        **{f"{title}, ms": _number(result.get(f"{key}_ms"), ".0f") for title, key in times.items()},
    }


def failures(case):
    """The end of each engine's error; the JSON has it whole."""
    errors = {name: engine.get("error") for name, engine in case["engines"].items()}
    errors["profile"] = case.get("profile_error")
    return "\n".join(
        f"- {case['case']}, {name}: {' '.join(error.split())[-300:]}"
        for name, error in errors.items()
        if error
    )


def profile(case, longest=12):
    """GPU time by kernel, and the longest dispatches."""
    dispatches, kernels = case["profile"], defaultdict(list)
    for kernel, _, milliseconds in dispatches:
        kernels[kernel].append(milliseconds)
    total = sum(map(sum, kernels.values()))
    lines = [f"{case['case']}: {len(dispatches)} dispatches, {total:.3f} ms on the GPU"]
    for kernel, times in sorted(kernels.items(), key=lambda item: -sum(item[1])):
        lines.append(f"  {sum(times) * 1e3:9.1f} us in {len(times):4} x {kernel}")
    ranked = sorted(enumerate(dispatches), key=lambda item: -item[1][2])
    for index, (kernel, nodes, milliseconds) in sorted(ranked[:longest]):
        lines.append(f"  #{index:<4}{milliseconds * 1e3:9.1f} us {kernel} {' '.join(nodes)[:70]}")
    return "\n".join(lines)


def _number(value, form, unit=1):
    return "" if value is None else format(value / unit, form)


def _table(rows):
    rows = list(rows)
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
