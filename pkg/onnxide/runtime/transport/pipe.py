"""The executor in a Node process. web/bridge/transport/pipe.js is the other end of the pipe.

Any thread may call, so three of its own do the work: one writes frames, one reads them and ends
calls, and one runs the compiler. None is the main thread, where Ctrl-C could cut a frame in two.
"""

from __future__ import annotations

import asyncio
import atexit
import itertools
import json
import os
import queue
import struct
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from onnxide.dtypes import Array
from onnxide.errors import DeviceLostError
from onnxide.runtime import bridge, calls, inbox
from onnxide.runtime.transport.threads import ThreadCall

_PACKAGE = Path(__file__).resolve().parents[2]
# In a wheel the executor lies inside the package, and in a checkout beside it.
_WEB = _PACKAGE / "web" if (_PACKAGE / "web").is_dir() else _PACKAGE.parents[1] / "web"
_LAST_WORDS = 2000
_FORKED = (
    "a forked process cannot use the GPU that its parent opened: start it with "
    'multiprocessing\'s "spawn" method, or fork before the first load'
)


class Pipe:
    """A transport for `bridge.install`. The process ends when Python does, however that ends."""

    build = None
    Call = ThreadCall

    def __init__(
        self, node: Sequence[str | Path], cwd: Path | None = None, log: IO[bytes] | None = None
    ) -> None:
        """`node` is the command, with any options of its own. What it prints goes to `log`."""
        self._log = log
        self._process, self._incoming = _launch(node, cwd, log)
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._asking: dict[int, queue.SimpleQueue[str]] = {}
        self._questions = itertools.count(1)
        self._chores: deque[Callable[[], object]] = deque()
        self._doing_chores = threading.RLock()
        self._loop = asyncio.new_event_loop()
        self._death: str | None = None
        """The answer to everything, once the process has ended."""
        for work in (self._write, self._listen, self._loop.run_forever):
            threading.Thread(target=work, name="onnxide", daemon=True).start()
        atexit.register(self.close)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._disown)

    def start(self, id: int, method: str, message: str, blobs: Sequence[Any], /) -> None:
        self._do_chores()
        self._send(blobs, kind="start", id=id, method=method, json=message)
        if self._death:
            self._fail_all()

    def ask(self, method: str, message: str) -> str:
        self._do_chores()
        id = next(self._questions)
        answer = self._asking[id] = queue.SimpleQueue()
        self._send(kind="ask", id=id, method=method, json=message)
        try:
            return self._death or answer.get()
        finally:
            del self._asking[id]

    def abort(self, id: int) -> None:
        self._send(kind="abort", id=id)

    def later(self, seconds: float, chore: Callable[[], object]) -> None:
        if self._death:
            return
        if seconds:
            self._loop.call_soon_threadsafe(self._loop.call_later, seconds, self.later, 0, chore)
        else:
            self._chores.append(chore)
            self._loop.call_soon_threadsafe(self._do_chores)

    def routines(self, session: int) -> None:
        """They need memory that is shared."""

    def gpu_device(self, device: int) -> None:
        """It is in another process."""

    def close(self) -> None:
        """End the process. What is pending raises `DeviceLostError`."""
        if not self._death:
            self._die("the Node process that held the GPU was closed")
            self._process.kill()
            self._process.wait()

    def _do_chores(self) -> None:
        """Before every message too, so that what was dropped is free by then."""
        with self._doing_chores, suppress(DeviceLostError):
            while self._chores:
                self._chores.popleft()()

    def _send(self, blobs: Sequence[Array] = (), **header: Any) -> None:
        if not self._death:
            flat = [blob.reshape(-1).view(np.uint8).data for blob in blobs]
            text = json.dumps(header | {"sizes": [*map(len, flat)]}).encode()
            self._outgoing.put(b"".join([struct.pack("<I", len(text)), text, *flat]))

    def _write(self) -> None:
        stream = self._process.stdin
        assert stream
        with suppress(OSError):  # The process has ended, and `_listen` says so.
            while True:
                frame = memoryview(self._outgoing.get())
                while frame:
                    frame = frame[stream.write(frame) :]
                del frame

    def _listen(self) -> None:
        try:
            while True:
                self._take_frame()
        except EOFError:
            status = self._process.wait()
            cause = f"signal {-status}" if status < 0 else f"exit status {status}"
        except Exception as error:
            self._process.kill()
            cause = repr(error)
        if self._log:
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
            cause += f"\n{self._log.read().decode(errors='replace')}".rstrip()
        self._die(f"the Node process that holds the GPU has ended, so start Python again: {cause}")

    def _take_frame(self) -> None:
        (length,) = struct.unpack("<I", _read(self._incoming, 4).data)
        header = json.loads(_read(self._incoming, length).tobytes())
        blobs = [_read(self._incoming, size) for size in header["sizes"]]
        kind, id = header["kind"], header["id"]
        if kind == "reply":
            inbox.receive(kind, id, header["json"], blobs)
        elif kind == "answer":
            if waiting := self._asking.get(id):
                waiting.put(header["json"])
        else:
            caller = getattr(calls.pending.get(id), "loop", None) if kind == "event" else None
            loop = caller if caller and caller.is_running() else self._loop
            loop.call_soon_threadsafe(self._answer, header, blobs)

    def _answer(self, header: dict[str, Any], blobs: list[Array]) -> None:
        answer = inbox.receive(header["kind"], header["id"], header["json"], blobs)
        assert answer
        self._send(answer[1], kind="answer", id=header["question"], json=answer[0])

    def _die(self, reason: str) -> None:
        self._death = bridge.failure(DeviceLostError(reason))
        for waiting in list(self._asking.values()):
            waiting.put(self._death)
        self._fail_all()

    def _fail_all(self) -> None:
        assert self._death
        for id in list(calls.pending):
            with suppress(KeyError):  # Another thread was first.
                inbox.receive("reply", id, self._death, [])

    def _disown(self) -> None:
        """In a fork, which has none of the threads, and must not keep the process alive."""
        assert self._process.stdin
        self._process.stdin.close()
        self._doing_chores = threading.RLock()
        self._chores.clear()
        calls.pending.clear()
        self._death = bridge.failure(DeviceLostError(_FORKED))


def _launch(
    node: Sequence[str | Path], cwd: Path | None, log: IO[bytes] | None
) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
    """The process and its frames. It has a group of its own, to outlive a terminal's Ctrl-C."""
    command = [*node, _WEB / "bridge" / "transport" / "pipe.js"]
    ours, its = os.pipe()
    how: dict[str, Any]
    if sys.platform == "win32":
        how = {"stdout": its, "creationflags": subprocess.CREATE_NO_WINDOW}
    else:
        # Dawn and drivers print to standard output.
        command.append(str(its))
        how = {"stdout": log, "pass_fds": [its], "start_new_session": True}
    try:
        process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stderr=log, cwd=cwd, **how)
    finally:
        os.close(its)
    return process, open(ours, "rb", buffering=0)


def _read(stream: IO[bytes], size: int) -> Array:
    data = np.empty(size, np.uint8)
    rest = data.data
    while rest:
        if not (count := stream.readinto(rest)):  # type: ignore[attr-defined]
            raise EOFError
        rest = rest[count:]
    return data
