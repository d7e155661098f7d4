"""One connection from a command, from its first byte to its last. It runs in a thread."""

from __future__ import annotations

import select
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Callable, Iterator

from dsh_host.gateway import _dialing, _http, _socks
from dsh_host.gateway._dialing import Route
from dsh_host.gateway._stream import MalformedError, Stream

HEAD_SECONDS = 30.0
_LINGER_SECONDS = 1.0


class RefusedError(Exception):
    """Why the harness said no."""


Ask = Callable[["Connection", str, int], Route]
"""Waits for the harness's word on a host and a port. Raises `RefusedError`."""


class Connection:
    def __init__(self, client: socket.socket, ask: Ask) -> None:
        self._client = Stream(client)
        self._server: Stream | None = None
        self._ask = partial(ask, self)
        self.dialled: Future[str | None] = Future()
        """Once it is admitted: why the host could not be reached, or `None`."""
        self.dialled.set_running_or_notify_cancel()

    def serve(self, forwarded_to: tuple[str, int] | None) -> None:
        """A forwarded port has one destination, and speaks no protocol of its own."""
        client = self._client
        try:
            with suppress(OSError, MalformedError, RefusedError):
                client.deadline = time.monotonic() + HEAD_SECONDS
                if forwarded_to:
                    self._join(self._tunnel(self._ask(*forwarded_to)))
                elif client.peek() == _socks.VERSION:
                    self._serve_socks()
                else:
                    self._serve_http()
        finally:
            client.socket.close()
            if self._server:
                self._server.socket.close()

    @property
    def abandoned(self) -> bool:
        """Whether the command has closed its end."""
        poll = select.poll()
        poll.register(self._client.socket, getattr(select, "POLLRDHUP", select.POLLHUP))
        return bool(poll.poll(0))

    def cut(self) -> None:
        self._client.shut()
        if self._server:
            self._server.shut()

    def _serve_socks(self) -> None:
        target = _socks.read_target(self._client)
        try:
            server = self._tunnel(self._ask(*target))
        except RefusedError:
            return self._turn_away(_socks.reply(_socks.NOT_ALLOWED))
        except (OSError, MalformedError):
            return self._turn_away(_socks.reply(_socks.UNREACHABLE))
        self._client.send(_socks.reply(_socks.SUCCEEDED))
        return self._join(server)

    def _serve_http(self) -> None:
        try:
            request = _http.read_request(self._client)
        except MalformedError as error:
            return self._turn_away(_http.error_response(400, f"bad request: {error}"))
        is_tunnel = request.method == "CONNECT"
        try:
            route = self._ask(request.host, request.port)
            server = self._tunnel(route) if is_tunnel else self._send_head(request, route)
        except RefusedError as error:
            return self._turn_away(_http.error_response(403, str(error)))
        except (OSError, MalformedError) as error:
            target = _http.authority(request.host, request.port)
            return self._turn_away(_http.error_response(502, f"cannot reach {target}: {error}"))
        if not is_tunnel:
            return self._exchange(request, server)
        self._client.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
        return self._join(server)

    @contextmanager
    def _dialling(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.dialled.set_result(str(error))
            raise
        self.dialled.set_result(None)

    def _tunnel(self, route: Route) -> Stream:
        with self._dialling():
            upstream = _dialing.upstream_for(route, "https")
            server = self._server = upstream.connect() if upstream else _dialing.connect(route)
            if upstream:
                upstream.open_tunnel(server, route)
        return server

    def _send_head(self, request: _http.Request, route: Route) -> Stream:
        with self._dialling():
            upstream = _dialing.upstream_for(route, "http")
            server = self._server = upstream.connect() if upstream else _dialing.connect(route)
        host = _http.authority(route.host, route.port)
        host = host[: -len(":80")] if route.port == 80 else host
        target = f"http://{host}{request.path}" if upstream else request.path
        head = request.head._replace(first_line=f"{request.method} {target} {request.version}")
        connection = ("Connection", "Upgrade, close" if head.values("upgrade") else "close")
        login = upstream.login if upstream else ()
        server.send(head.passed_on(("Host", host), connection, *login).encode())
        return server

    def _exchange(self, request: _http.Request, server: Stream) -> None:
        """A second request on this connection could be for another host, so it goes nowhere."""
        client, upgraded = self._client, threading.Event()

        def send() -> None:
            _http.copy_body(request, client, server)
            while data := client.socket.recv(1 << 16):
                if upgraded.is_set():
                    server.send(data)

        def receive() -> None:
            while (status := _http.status_of(head := _http.read_head(server))) < 200:
                if status == 101:
                    upgraded.set()
                    break
                client.send(head.encode())
            client.send(
                (head if status == 101 else head.passed_on(("Connection", "close"))).encode()
            )
            server.copy_to(client)

        self._both_ways(server, send, receive)

    def _join(self, server: Stream) -> None:
        client = self._client
        self._both_ways(server, lambda: client.copy_to(server), lambda: server.copy_to(client))

    def _both_ways(
        self, server: Stream, send: Callable[[], None], receive: Callable[[], None]
    ) -> None:
        def carry(copy: Callable[[], None], to: Stream) -> None:
            try:
                copy()
                to.shut(socket.SHUT_WR)
            except BrokenPipeError:
                pass  # What that end said before it stopped listening is still passed on.
            except (OSError, MalformedError):
                self.cut()

        server.settle()
        self._client.settle()
        sending = threading.Thread(target=carry, args=(send, server), daemon=True)
        sending.start()
        carry(receive, self._client)
        sending.join()

    def _turn_away(self, answer: bytes) -> None:
        """Closing with bytes unread would reset the connection before the answer was read."""
        client = self._client
        client.socket.settimeout(_LINGER_SECONDS)
        client.send(answer)
        client.shut(socket.SHUT_WR)
        deadline = time.monotonic() + _LINGER_SECONDS
        while time.monotonic() < deadline and client.socket.recv(1 << 16):
            pass
