"""The `direct` runtime: onnxide on this CPython, piped to the executor under Node and Dawn."""

import asyncio
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.rig import pipe, remote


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
    pipe.connect()
    asyncio.run(serve(sys.argv[1]))
