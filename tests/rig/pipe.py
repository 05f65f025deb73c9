"""Lets onnxide on CPython drive the executor in a Node process, for quick test runs."""

import asyncio
import json
import os
import struct
import subprocess
import threading
from pathlib import Path

import numpy as np

from onnxide.runtime import bridge


def _read_frame(stream):
    prefix = stream.read(4)
    if not prefix:
        return None, []
    header = json.loads(stream.read(*struct.unpack("<I", prefix)))
    return header, [np.frombuffer(bytearray(stream.read(n)), np.uint8) for n in header["sizes"]]


class Pipe:
    def __init__(self):
        # Answers to `ask` come back on a pipe of their own, so that it can block.
        ours, theirs = os.pipe()
        self._asked = os.fdopen(ours, "rb")
        self._node = subprocess.Popen(
            [os.environ["ONNXIDE_NODE"], Path(__file__).with_suffix(".mjs"), str(theirs)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[theirs],
        )
        os.close(theirs)
        self._loop = None
        threading.Thread(target=self._listen, daemon=True).start()

    def _send(self, blobs=(), **header):
        blobs = [bytes(memoryview(blob)) for blob in blobs]
        text = json.dumps(header | {"sizes": [len(blob) for blob in blobs]}).encode()
        self._node.stdin.write(b"".join([struct.pack("<I", len(text)), text, *blobs]))
        self._node.stdin.flush()

    def start(self, id, method, message, blobs):
        self._loop = asyncio.get_running_loop()
        self._send(blobs, kind="start", id=id, method=method, json=message)

    def ask(self, method, message):
        self._send(kind="ask", method=method, json=message)
        return _read_frame(self._asked)[0]["json"]

    def abort(self, id):
        self._send(kind="abort", id=id)

    def _listen(self):
        while (frame := _read_frame(self._node.stdout))[0]:
            self._loop.call_soon_threadsafe(self._deliver, *frame)
        os._exit(self._node.wait() or 1)  # Nothing would ever answer the pending calls.

    def _deliver(self, header, blobs):
        answer = bridge.receive(header["kind"], header["id"], header["json"], blobs)
        if answer is not None:
            self._send(answer[1], kind="answer", id=header["question"], json=answer[0])


def connect():
    bridge.install(Pipe())
