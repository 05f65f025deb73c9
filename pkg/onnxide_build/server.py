"""A static file server on localhost, with the ranges and validators that real hosts give."""

from __future__ import annotations

import mimetypes
import re
import sys
import threading
from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

# The system's table often lacks these or has them wrong, and browsers insist on them.
_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        path = self.server.locate(unquote(urlsplit(self.path).path))
        if path is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        stat = path.stat()
        kind = _TYPES.get(path.suffix) or mimetypes.guess_type(path)[0]
        headers = {
            "Content-Type": kind or "application/octet-stream",
            "ETag": f'"{stat.st_mtime_ns:x}-{stat.st_size:x}"',
            "Cache-Control": "no-cache",
            "Accept-Ranges": "bytes",
        }
        if self.headers["If-None-Match"] == headers["ETag"]:
            self.begin(HTTPStatus.NOT_MODIFIED, stat.st_size, headers)
            return
        status, start, end = HTTPStatus.OK, 0, stat.st_size
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""):
            start = int(wanted[1])
            end = min(int(wanted[2]) + 1, end) if wanted[2] else end
            if start >= end:
                headers["Content-Range"] = f"bytes */{stat.st_size}"
                self.begin(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, 0, headers)
                return
            status = HTTPStatus.PARTIAL_CONTENT
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{stat.st_size}"
        self.begin(status, end - start, headers)
        if self.command == "GET" and end > start:
            with path.open("rb") as file:
                self.connection.sendfile(file, start, end - start)

    do_HEAD = do_GET

    def begin(self, status: HTTPStatus, length: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, **self.server.extra_headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    """Serves each file or folder of `mounts` under its URL path, inside a `with` block."""

    request_queue_size = 64

    def __init__(
        self,
        mounts: Mapping[str, Path],
        *,
        port: int = 0,
        headers: Mapping[str, str] | None = None,
        handler: type[Handler] = Handler,
    ) -> None:
        super().__init__(("127.0.0.1", port), handler)
        self.mounts = dict(mounts)
        self.extra_headers = dict(headers or {})
        self.url = f"http://127.0.0.1:{self.server_port}"

    def locate(self, url_path: str) -> Path | None:
        if ".." in url_path.split("/") or "\\" in url_path or ":" in url_path:
            return None
        for prefix in sorted(self.mounts, key=len, reverse=True):
            if f"{url_path}/".startswith(f"{prefix.rstrip('/')}/"):
                path = self.mounts[prefix] / url_path[len(prefix) :].lstrip("/")
                path = path / "index.html" if path.is_dir() else path
                return path if path.is_file() else None
        return None

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Browsers hang up whenever a download is cancelled or a page closes.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()
