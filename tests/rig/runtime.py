"""One warm runtime, in a process of its own so that a hang or a crash costs only one test.

All kinds speak the same protocol. The runtime posts its last reply to /rig/next and gets
the next request as the response.
"""

import os
import queue
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from onnxide_build.node import node_modules, runtime_node
from onnxide_build.server import Handler, Server
from onnxide_build.shell import ROOT

RIG = Path(__file__).parent
KINDS = ("chromium", "firefox", "node", "direct")
START_LIMIT = 300


class RuntimeFailure(Exception):
    """The runtime did not start, or died. CI gives the test a second try."""


class Hang(Exception):
    """A call took longer than its limit. A second try would hide that."""


class _Channel:
    """The queues of one life of the runtime. A dying one cannot take its successor's request."""

    def __init__(self):
        self.requests = queue.Queue()
        self.replies = queue.Queue()


class _Handler(Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        channel = self.server.channel
        if self.path != "/rig/next":  # A page that nothing drives has only this way to report.
            if self.path == "/rig/error":
                with self.server.error_file.open("ab") as file:
                    file.write(body + b"\0")
            else:
                channel.replies.put(RuntimeFailure(body.decode()))
            self.begin(HTTPStatus.OK, 0, {})
            return
        if body:
            channel.replies.put(body)
        try:
            request = channel.requests.get(timeout=30)
        except queue.Empty:  # Answer before the client's own time limit; it asks again.
            request = b""
        self.begin(HTTPStatus.OK, len(request), {})
        self.wfile.write(request)


class Runtime:
    def __init__(self, kind):
        self.kind = kind
        self.server = Server({"/rig": RIG}, handler=_Handler).__enter__()
        self._folder = tempfile.TemporaryDirectory(prefix="rig-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "output.log")
        self._error_file = self.server.error_file = Path(self._folder.name, "webgpu-errors.log")
        self._errors_read = self._log_read = 0
        self._process = None
        self._cannot_start = None

    def exchange(self, request, time_limit):
        """Send one request and wait for its reply, starting the runtime first if need be."""
        if self._process is None:
            self._start()
        self.server.channel.requests.put(request)
        try:
            return self._wait(time_limit)
        finally:
            sys.stderr.write(self._new_output())

    def take_errors(self):
        """The WebGPU validation errors since the last call."""
        data = self._error_file.read_bytes() if self._error_file.exists() else b""
        new, self._errors_read = data[self._errors_read :], len(data)
        return new.decode().split("\0")[:-1]

    def _start(self):
        if self._cannot_start:  # Trying again for each of thousands of tests would take hours.
            raise RuntimeFailure(self._cannot_start)
        self.server.channel = _Channel()
        command = self._command()
        environment = {
            "ONNXIDE_NODE_MODULES": os.environ.get("ONNXIDE_NODE_MODULES") or str(node_modules()),
            "ONNXIDE_NODE": runtime_node(),
            "ONNXIDE_WEBGPU_ERRORS": str(self._error_file),
            "TMPDIR": self._folder.name,  # A browser that is killed leaves its profile there.
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(ROOT), str(ROOT / "pkg"), os.environ.get("PYTHONPATH")])
            ),
        }
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [*command, self.server.url],
                cwd=ROOT,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            self._wait(START_LIMIT)
        except (RuntimeFailure, Hang) as failure:
            self._cannot_start = f"the {self.kind} runtime did not start: {failure}"
            raise RuntimeFailure(self._cannot_start) from None

    def _command(self):
        if self.kind == "direct":
            return [sys.executable, "-m", "tests.rig.direct"]
        from onnxide_build.bundle import development_build

        build = self.server.mounts["/onnxide"] = development_build()
        if self.kind == "node":
            return [runtime_node(), str(RIG / "node.mjs"), str(build)]
        return [sys.executable, "-m", f"tests.rig.{self.kind}"]

    def _wait(self, time_limit):
        deadline = time.monotonic() + time_limit
        try:
            while self._process.poll() is None and time.monotonic() < deadline:
                with suppress(queue.Empty):
                    reply = self.server.channel.replies.get(timeout=0.25)
                    if isinstance(reply, RuntimeFailure):
                        raise reply
                    return reply
            if (status := self._process.poll()) is None:
                raise Hang(f"no answer in {time_limit} s\n{self._new_output()}")
            raise RuntimeFailure(f"exit status {status}\n{self._new_output()}")
        except BaseException:
            self.stop()
            raise

    def _new_output(self):
        if not self._log.exists():
            return ""
        with self._log.open("rb") as log:
            log.seek(self._log_read)
            new = log.read()
        self._log_read += len(new)
        return new.decode(errors="replace")

    def stop(self):
        """End the process and all that it started. The next request starts another."""
        process, self._process = self._process, None
        if process is None:
            return
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
        else:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self):
        self.stop()
        self.server.__exit__()
        self._folder.cleanup()
