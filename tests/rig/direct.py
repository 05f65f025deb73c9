"""The `direct` runtime: onnxide on this CPython, piped to the executor under Node and Dawn."""

import asyncio
import os
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from onnxide.runtime import bridge
from onnxide.runtime.transport.pipe import Pipe
from tests.rig import remote


async def serve(url):
    connection = HTTPConnection(urlsplit(url).netloc)

    def exchange(reply):
        connection.request("POST", "/rig/next", reply)
        return connection.getresponse().read()

    reply = b"ready"
    while True:
        request = await asyncio.to_thread(exchange, reply)
        reply = await remote.answer(request) if request else b""


if __name__ == "__main__":
    dawn = Path(__file__).with_name("dawn.mjs").as_uri()
    bridge.install(Pipe([os.environ["ONNXIDE_NODE"], "--import", dawn]))
    asyncio.run(serve(sys.argv[1]))
