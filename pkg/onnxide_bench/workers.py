"""A process for each case, so that a crash or a hang costs only that case."""

from __future__ import annotations

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from onnxide_build.node import runtime_node
from onnxide_build.server import Handler, Server
from onnxide_build.shell import ROOT

WORKER = Path(__file__).parent / "worker"


def python_environment() -> dict[str, str]:
    folders = [str(ROOT / "pkg"), os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}


class Failure(Exception):
    """A command failed. The worker may still serve others."""


class Worker:
    def __init__(
        self,
        runtime: str,
        folders: Mapping[str, Path],
        time_limit: float,
        flags: Sequence[str] = (),
    ) -> None:
        """`folders` maps /product, /peer, /models and /jobs to where they are."""
        self.time_limit = time_limit
        self._closed = False
        self.requested: set[str] = set()
        record = self.requested.add

        class Recording(Handler):
            def do_GET(self) -> None:
                record(self.path)
                super().do_GET()

        self.server = Server({**folders, "/worker": WORKER}, handler=Recording).__enter__()
        url = f"{self.server.url}/"
        places = {"server": url, "workloadSource": (WORKER / "workload.py").read_text()}
        for name in ("product", "peer"):
            # Node imports no module over HTTP.
            base = folders[f"/{name}"].as_uri() if runtime == "node" else url + name
            places[name] = f"{base}/"
        command = [sys.executable, "-m", "onnxide_bench.worker.chromium"]
        if runtime == "node":
            command = [runtime_node(), "--expose-gc", str(WORKER / "node.mjs")]
        self._process = subprocess.Popen(
            [*command, json.dumps(places), *flags],
            cwd=ROOT,
            env=python_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self.log: deque[str] = deque(maxlen=20)
        self._replies: queue.Queue[dict[str, Any]] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in self._process.stdout or ():
            if line.startswith("reply {"):
                self._replies.put(json.loads(line.removeprefix("reply ")))
            elif line.strip():
                self.log.append(line.rstrip()[:500])
        self._replies.put({"error": "\n".join([*self.log, f"exit status {self._process.wait()}"])})

    @property
    def is_software(self) -> bool:
        return self.call("adapter")["architecture"] in ("software", "swiftshader")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, *command: Any) -> Any:
        if not self.alive:
            raise Failure("the worker had already ended")
        try:
            with suppress(BrokenPipeError):
                print(json.dumps(command), file=self._process.stdin, flush=True)
            reply = self._replies.get(timeout=self.time_limit)
        except queue.Empty:
            self._kill()
            raise Failure(f"no answer to {command[0]} in {self.time_limit} s") from None
        if "error" in reply:
            raise Failure(reply["error"])
        return reply.get("value")

    def _kill(self) -> None:
        if sys.platform == "win32":
            command = ["taskkill", "/T", "/F", "/PID", str(self._process.pid)]
            subprocess.run(command, capture_output=True)
        else:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        # Closing its input lets Playwright end the browser, which has a process group of its own.
        with suppress(BrokenPipeError, subprocess.TimeoutExpired):
            assert self._process.stdin
            self._process.stdin.close()
            self._process.wait(2)
        self._kill()
        self.server.__exit__()
