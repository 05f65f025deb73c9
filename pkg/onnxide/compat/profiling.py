"""A session's profile, as onnxruntime writes it: events for Perfetto or chrome://tracing."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from onnxide.compiler.placement import Placement
from onnxide.runtime.reports import Profile


class Recording:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        self._events: list[dict[str, Any]] = []

    def now(self) -> float:
        """In microseconds."""
        return (time.time_ns() - self.start_ns) / 1000

    def add(self, name: str, start: float) -> None:
        self._add("Session", name, start, self.now() - start, {})

    def add_dispatches(self, start: float, profile: Profile, placed: Iterable[Placement]) -> None:
        """A dispatch may do the work of several nodes, and is named after the first."""
        ops = {each.node: each.op for each in placed}
        for each in profile.dispatches:
            node = each.nodes[0] if each.nodes else each.kernel
            where = "CPU" if each.kernel.startswith("cpu:") else "WebGpu"
            about = {"op_name": ops.get(node, each.kernel), "provider": f"{where}ExecutionProvider"}
            about |= {"kernel": each.kernel, "nodes": ", ".join(each.nodes)}
            at = start + each.start * 1000
            self._add("Node", f"{node}_kernel_time", at, each.milliseconds * 1000, about)

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._events))
        return self._path

    def _add(self, kind: str, name: str, start: float, length: float, about: object) -> None:
        times = {"ts": round(start), "dur": round(length), "ph": "X", "pid": 0, "tid": 0}
        self._events.append({"cat": kind, "name": name, "args": about} | times)
