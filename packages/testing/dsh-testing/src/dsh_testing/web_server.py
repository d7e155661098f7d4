"""A scripted web site, or search vendor, on loopback."""

import json
import ssl
import sys
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, Self

from typing_extensions import override

__all__ = ["Asked", "Served", "WebServer"]


class Served(NamedTuple):
    body: bytes = b""
    status: int = 200
    headers: Mapping[str, str] = {"content-type": "text/html"}
    stalls: bool = False
    """Send the headers, and then nothing."""

    @classmethod
    def json(cls, value: object) -> Self:
        return cls(json.dumps(value).encode(), headers={"content-type": "application/json"})


class Asked(NamedTuple):
    path: str
    headers: Mapping[str, str]
    """With names in lower case."""
    body: bytes


class WebServer(ThreadingHTTPServer):
    """Serves `pages` by path, and `fallback` for any other, during a `with` block."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.pages: dict[str, Served] = {}
        self.fallback = Served(status=404)
        self.requests: list[Asked] = []
        self.closing = threading.Event()

    @override
    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    @override
    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()

    @override
    def handle_error(self, request: object, client_address: object) -> None:
        """A client may hang up on an answer that it does not want."""
        if not isinstance(error := sys.exception(), OSError | None):
            raise error


class _Handler(BaseHTTPRequestHandler):
    server: WebServer

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        self.server.requests.append(Asked(self.path, headers, body))
        served = self.server.pages.get(self.path, self.server.fallback)
        self.send_response_only(served.status)
        for name, value in served.headers.items():
            self.send_header(name, value)
        self.end_headers()
        if served.stalls:
            self.server.closing.wait()
        self.wfile.write(served.body)

    def do_POST(self) -> None:
        self.do_GET()
