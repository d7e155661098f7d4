"""One session's listeners, and the connections that wait for the harness's word."""

from __future__ import annotations

import asyncio
import itertools
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress

from dsh_host.gateway._connection import Connection, RefusedError
from dsh_host.gateway._dialing import Route
from dsh_host.gateway._sockets import SessionSockets, made_in_a_thread

MAX_CONNECTIONS = 256
"""Any more wait in the kernel's queue."""
_PAUSE_SECONDS = 0.05
_OFF = "the proxy has stopped"


class Gateway:
    """Make it and close it in the event loop's thread."""

    def __init__(self, sockets: SessionSockets | None) -> None:
        self.sockets = sockets
        """`None` if commands use the machine's loopback."""
        self.arrivals: asyncio.Queue[tuple[int, str, int] | None] = asyncio.Queue()
        self.listeners: dict[tuple[str, int], socket.socket] = {}
        self._loop = asyncio.get_running_loop()
        self._tickets = itertools.count()
        self._waiting: dict[int, tuple[Connection, Future[Route]]] = {}
        self._connections: set[Connection] = set()
        self._lock = threading.Lock()
        self._closed = False

    def new_socket(self, address: str) -> socket.socket:
        """It may block."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return self.sockets.new(family) if self.sockets else socket.socket(family)

    async def listen(self, address: str, port: int, forwarded_to: str | None) -> int:
        listener = await made_in_a_thread(lambda: self.new_socket(address))
        try:
            if self._closed:
                raise OSError(_OFF)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((address, port))
            listener.listen(1024)
        except OSError:
            listener.close()
            raise
        listener.setblocking(False)
        port = int(listener.getsockname()[1])
        self.listeners[address, port] = listener
        self._watch(listener, (forwarded_to, port) if forwarded_to else None)
        return port

    def stop_listening(self, address: str, port: int) -> None:
        listener = self.listeners.pop((address, port))
        self._loop.remove_reader(listener)
        listener.close()

    def decide(self, ticket: int, verdict: Route | RefusedError) -> Connection | None:
        with self._lock:
            connection, waiting = self._waiting.pop(ticket, (None, None))
        if waiting and isinstance(verdict, Route):
            waiting.set_result(verdict)
        elif waiting and isinstance(verdict, RefusedError):
            waiting.set_exception(verdict)
        return connection

    def is_waiting(self, ticket: int) -> bool:
        return ticket in self._waiting and not self._waiting[ticket][0].abandoned

    def cut_all(self) -> None:
        for connection in list(self._connections):
            connection.cut()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for address, port in list(self.listeners):
            self.stop_listening(address, port)
        self.cut_all()
        for ticket in list(self._waiting):
            self.decide(ticket, RefusedError(_OFF))
        if self.sockets:
            self.sockets.close()
        self.arrivals.put_nowait(None)

    def _watch(self, listener: socket.socket, target: tuple[str, int] | None) -> None:
        if listener.fileno() >= 0:
            self._loop.add_reader(listener, self._accept, listener, target)

    def _accept(self, listener: socket.socket, target: tuple[str, int] | None) -> None:
        if len(self._connections) < MAX_CONNECTIONS:
            with suppress(OSError):  # Such as too many open files, which a pause may cure.
                connection = Connection(listener.accept()[0], self._ask)
                self._connections.add(connection)
                threading.Thread(target=self._serve, args=(connection, target), daemon=True).start()
                return
        self._loop.remove_reader(listener)
        self._loop.call_later(_PAUSE_SECONDS, self._watch, listener, target)

    def _serve(self, connection: Connection, target: tuple[str, int] | None) -> None:
        try:
            connection.serve(target)
        finally:
            self._connections.discard(connection)

    def _ask(self, connection: Connection, host: str, port: int) -> Route:
        verdict: Future[Route] = Future()
        with self._lock:
            if self._closed:
                raise RefusedError(_OFF)
            ticket = next(self._tickets)
            self._waiting[ticket] = connection, verdict
            self._loop.call_soon_threadsafe(self.arrivals.put_nowait, (ticket, host, port))
        return verdict.result()
