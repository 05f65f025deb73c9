"""The executor in a Node process. web/bridge/transport/pipe.js is the other end of the pipe."""

from __future__ import annotations

import asyncio
import json
import queue
import struct
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from onnxide.dtypes import Array
from onnxide.errors import DeviceLostError
from onnxide.runtime import bridge, calls, inbox

_PACKAGE = Path(__file__).resolve().parents[2]
# In a wheel the executor lies inside the package, and in a checkout beside it.
_WEB = _PACKAGE / "web" if (_PACKAGE / "web").is_dir() else _PACKAGE.parents[1] / "web"


class Pipe:
    """A transport for `bridge.install`. The process ends when Python does."""

    build = None

    def __init__(self, node: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
        """`node` is the command, with any options of its own."""
        self._process = subprocess.Popen(
            [*node, _WEB / "bridge" / "transport" / "pipe.js"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
        )
        self._loop: asyncio.AbstractEventLoop | None = None
        """That of the latest call, where the executor's messages are handled."""
        self._writing = threading.Lock()
        self._asking = threading.RLock()
        self._answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._death: str | None = None
        """The answer to everything, once the process has ended."""
        threading.Thread(target=self._listen, name="onnxide", daemon=True).start()

    def start(self, id: int, method: str, message: str, blobs: Sequence[Any], /) -> calls.Call:
        self._loop = asyncio.get_running_loop()
        call = calls.pending[id] = calls.Call()
        self._send(blobs, kind="start", id=id, method=method, json=message)
        if self._death:
            self._loop.call_soon(self._fail_all)
        return call

    def ask(self, method: str, message: str) -> str:
        with self._asking:
            if self._death:
                return self._death
            self._send(kind="ask", method=method, json=message)
            return self._answers.get()

    def abort(self, id: int) -> None:
        self._send(kind="abort", id=id)

    def routines(self, session: int) -> None:
        """They need memory that is shared."""

    def gpu_device(self, device: int) -> None:
        """It is in another process."""

    def close(self) -> None:
        """End the process. What is pending raises `DeviceLostError`."""
        assert self._process.stdin
        with self._writing, suppress(OSError):
            self._process.stdin.close()
        self._process.wait()

    def _send(self, blobs: Sequence[Array] = (), **header: Any) -> None:
        flat = [blob.reshape(-1).view(np.uint8) for blob in blobs]
        text = json.dumps(header | {"sizes": [blob.size for blob in flat]}).encode()
        stream = self._process.stdin
        assert stream
        # If the process has ended, `_listen` says so.
        with self._writing, suppress(OSError, ValueError):
            stream.writelines([struct.pack("<I", len(text)) + text, *(blob.data for blob in flat)])
            stream.flush()

    def _listen(self) -> None:
        stream = self._process.stdout
        assert stream
        try:
            while True:
                (length,) = struct.unpack("<I", _read(stream, 4).data)
                header = json.loads(_read(stream, length).tobytes())
                blobs = [_read(stream, size) for size in header["sizes"]]
                if header["kind"] == "answer":
                    self._answers.put(header["json"])
                else:
                    self._soon(self._deliver, header, blobs)
        except EOFError:
            cause = f"exit status {self._process.wait()}"
        except Exception as error:
            self._process.kill()
            cause = repr(error)
        lost = DeviceLostError(f"the Node process that holds the GPU has ended: {cause}")
        self._death = bridge.failure(lost)
        self._answers.put(self._death)
        self._soon(self._fail_all)

    def _soon(self, *callback: Any) -> None:
        if self._loop:
            with suppress(RuntimeError):  # It is closed, so nobody waits.
                self._loop.call_soon_threadsafe(*callback)

    def _deliver(self, header: dict[str, Any], blobs: list[Array]) -> None:
        answer = inbox.receive(header["kind"], header["id"], header["json"], blobs)
        if answer is not None:
            self._send(answer[1], kind="answer", id=header["question"], json=answer[0])

    def _fail_all(self) -> None:
        assert self._death
        for id in list(calls.pending):
            inbox.receive("reply", id, self._death, [])


def _read(stream: IO[bytes], size: int) -> Array:
    data = np.empty(size, np.uint8)
    if size and stream.readinto(data.data) < size:  # type: ignore[attr-defined]
        raise EOFError
    return data
