"""One case: load each engine, check its result, then time the engines in turn."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from onnxide_bench.cases import Case
from onnxide_bench.jobs import read_job, sample_indices
from onnxide_bench.workers import Failure, Worker

ROUNDS = 3
MOST_SECONDS = 3


class Measurement:
    def __init__(self, case: Case, folder: Path, worker: Worker) -> None:
        self.case, self.worker = case, worker
        self.job = read_job(folder)
        with np.load(folder / "expected.npz") as expected:
            self.shape, self.expected = expected["shape"].tolist(), expected["sample"]
        self.engines: dict[str, dict[str, Any]] = {}
        self.result: dict[str, Any] = {
            "case": case.name,
            "nodes": self.job["nodes"],
            "target": case.target,
            "broad": case.broad,
            "flops": case.flops,
            "steps": case.steps or max(case.generates - 1, 0),
            "engines": self.engines,
        }

    def prepare(self, engines: Sequence[str]) -> None:
        """An engine is python, javascript, plan or peer, or `python: ` and tuning entries."""
        if self.job["inFlight"] and self.worker.is_software:
            # Hundreds of runs would take minutes, and there is no latency to hide.
            self.job["inFlight"] = 2
        if self.case.app:
            engines = ["javascript", *(name for name in engines if name == "peer")]
        for name in engines:
            refused: dict[str | None, str] = {}
            for mode in self.case.peer_modes if name == "peer" else [None]:
                self.engines[name] = {"mode": mode, "refused": dict(refused)} if mode else {}
                with self._recording_failure(name):
                    self.engines[name] |= self.worker.call("open", name, self.job, mode)
                    self._verify(name)
                    break
                refused[mode] = self.engines[name]["error"]

    def _verify(self, name: str) -> None:
        slack = self.case.length_varies
        indices = sample_indices(int(np.prod(self.shape) * (1 - slack))).tolist()
        found = self.worker.call("verify", name, indices)
        shape, sample = found.pop("shape"), np.array(found.pop("sample"), np.float32)
        self.engines[name] |= found
        if len(shape) != len(self.shape) or not np.allclose(shape, self.shape, rtol=slack, atol=0):
            raise Failure(f"wrong result: shape {shape}, not {self.shape}")
        agreement = (name == "peer" and self.case.peer_agreement) or self.case.agreement
        if fault := agreement.fault(sample.astype(float), self.expected.astype(float)):
            raise Failure(f"wrong result: {fault}")

    def time(self, seconds: float) -> None:
        """Gives each engine about `seconds`, in turns. The pass that checked it warmed it up."""
        samples: dict[str, list[float]] = {name: [] for name in self._working()}
        spent = dict.fromkeys(samples, 0.0)
        for number in range(ROUNDS):
            for name in self._working()[:: -1 if number % 2 else 1]:
                # An engine whose single samples are long gets fewer turns.
                if spent[name] > max(MOST_SECONDS, 2 * seconds):
                    continue
                start = time.monotonic()
                with self._recording_failure(name):
                    samples[name] += self.worker.call("time", name, 1000 * seconds / ROUNDS)
                spent[name] += time.monotonic() - start
        for name in self._working():
            low, median, high = np.percentile(samples[name], [25, 50, 75]).tolist()
            self.engines[name] |= {"ms": median, "quartiles": [low, high]}
            self.engines[name]["samples"] = len(samples[name])

    def profile(self) -> None:
        for name in self._working():
            if name.startswith("python"):
                with self._recording_failure(name):
                    self.engines[name]["profile"] = self.worker.call("profile", name)

    def _working(self) -> list[str]:
        return [name for name, engine in self.engines.items() if "error" not in engine]

    @contextmanager
    def _recording_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self.engines[name]["error"] = str(failure).strip()
            self.result["log"] = list(self.worker.log)
