"""A web server that behaves, and misbehaves, as the hosts of real models do."""

import gzip
import hashlib
import re
import threading
import time
from urllib.parse import unquote, urlsplit

from onnxide_build.server import Handler, Server


class Host(Server):
    """Serves `files` from memory, on an origin of its own."""

    def __init__(self):
        super().__init__({}, handler=_Handler)
        self.files = {}
        self.redirects = {}
        self.statuses = {}
        self.requests = []
        self.seen = []
        """The headers of every request, preflights too."""
        self.required = {}
        """Headers without which the answer is 401."""
        self.failures = []
        """The status and headers of the next answers. A status of 0 drops the connection."""
        self.after_request = None
        self.ranges = self.etags = self.lengths = self.heads = self.preflights = True
        self.compress = self.offline = self.drop_parts = False
        self.modified = None
        self.piece = 1 << 16
        self.pause = 0
        self.drop_after = self.stall_after = None
        self.released = threading.Event()
        self.hung_up = threading.Event()

    def put(self, name, content):
        serialise = getattr(content, "SerializeToString", None)
        self.files[f"/{name}"] = serialise() if serialise else content
        return f"{self.url}/{name}"

    def downloads(self):
        """The paths of whole files asked for since the last call."""
        paths = [path for method, path in self.requests if method == "GET"]
        self.requests.clear()
        return paths

    def __exit__(self, *exception):
        self.released.set()
        super().__exit__(*exception)


class _Handler(Handler):
    def do_GET(self):
        host, path = self.server, unquote(urlsplit(self.path).path)
        wanted = re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "") if host.ranges else None
        host.requests.append(("RANGE" if wanted else self.command, path))
        host.seen.append(self.headers)
        self.close_connection = True
        failure = host.failures.pop(0) if host.failures else None
        if host.offline or (failure and not failure[0]):
            return
        body, status, headers = host.files.get(path, b""), 200, {"Connection": "close"}
        if failure:
            status, body, headers = failure[0], b"<html>Later</html>", headers | failure[1]
        elif any(self.headers[name] != value for name, value in host.required.items()):
            status, body = 401, b"Invalid username or password."
        elif path in host.redirects:
            status, headers["Location"] = 302, host.redirects[path]
        elif path in host.statuses or path not in host.files:
            status, body = host.statuses.get(path, 404), b"<html>Sorry</html>"
        elif self.command == "HEAD" and not host.heads:
            status = 405
        elif wanted:
            status = 206
            headers["Content-Range"] = f"bytes {wanted[1]}-{len(body) - 1}/{len(body)}"
            body = body[int(wanted[1]) :]
        elif host.compress:
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        optional = {
            "Accept-Ranges": host.ranges and "bytes",
            "ETag": host.etags and f'"{hashlib.md5(host.files.get(path, b"")).hexdigest()}"',
            "Last-Modified": host.modified,
            "Content-Length": host.lengths and str(len(body)),
            "Access-Control-Allow-Origin": "*",
            "Access-Control-Expose-Headers": "ETag, Accept-Ranges, Retry-After",
        }
        self.send_response(status)
        for name, value in {**headers, **optional}.items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        if host.after_request:
            host.after_request()
        if self.command == "GET":
            self._send(body, whole=status == 200)

    do_HEAD = do_GET

    def do_OPTIONS(self):
        self.server.seen.append(self.headers)
        allowed = {
            "Access-Control-Allow-Origin": "*",
            "Access-Control-Allow-Headers": self.headers["Access-Control-Request-Headers"] or "",
        }
        self.begin(204, 0, allowed if self.server.preflights else {})

    def _send(self, body, whole):
        host = self.server
        stall_after = host.stall_after if whole else None
        body = body[: stall_after or (host.drop_after if whole or host.drop_parts else None)]
        for start in range(0, len(body), host.piece):
            self.wfile.write(body[start : start + host.piece])
            time.sleep(host.pause)
        self.connection.settimeout(0.1)
        while stall_after and not host.released.is_set():
            try:
                self.connection.recv(1)
            except TimeoutError:
                continue
            except ConnectionError:
                pass
            host.hung_up.set()
            return
