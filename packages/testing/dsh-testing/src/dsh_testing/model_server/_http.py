"""Real HTTP on loopback, with a thread for each connection."""

import select
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from typing_extensions import override

from dsh_testing.model_server._steps import Fault, Raw

Respond = Callable[[str, str, Mapping[str, str], bytes, int], Raw]


class Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, respond: Respond, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.respond = respond
        self.connections: set[socket.socket] = set()
        self.stalled: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    @override
    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # Clients may hang up at any time.
            super().handle_error(request, client_address)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Listener

    @override
    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    @override
    def log_message(self, *_: object, **__: object) -> None:
        pass

    def do_GET(self) -> None:
        self.do_POST()

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:  # The client was killed, or gave up.
            self.close_connection = True
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        port = self.client_address[1]
        response = self.server.respond(self.command, self.path, headers, body, port)
        self.send_response(response.status)
        for name, value in {"Content-Type": "text/event-stream", **response.headers}.items():
            self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        pieces, fault = response.pieces, response.fault
        if fault:
            after = len(pieces) if fault.after is None else fault.after
            self._send(pieces[:after])
            if fault.abrupt or not self._pause(fault):
                self.close_connection = True
                return
            pieces = pieces[after:] if fault.resumes else ()
        self._send(pieces, b"0\r\n\r\n")

    def _send(self, pieces: Sequence[bytes], ending: bytes = b"") -> None:
        batch = bytearray()
        for piece in filter(None, pieces):
            batch += b"%x\r\n%b\r\n" % (len(piece), piece)
            if len(batch) > 16 << 20:  # A flood need not fit in memory.
                self.wfile.write(batch)
                batch.clear()
        self.wfile.write(batch + ending)

    def _pause(self, fault: Fault) -> bool:
        """Whether the client is still there afterwards."""
        deadline = time.monotonic() + fault.seconds
        self.server.stalled.add(self.connection)
        try:
            while (left := deadline - time.monotonic()) > 0:
                if select.select([self.connection], [], [], min(left, fault.keep_alive or 1))[0]:
                    return False
                if fault.keep_alive:
                    self._send([b": keep-alive\n\n"])
            return True
        finally:
            self.server.stalled.discard(self.connection)
