import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Self


class Relay:
    """Forwards to a port of loopback, as slowly and as badly as it is told to.

    Faults hit the connections that are open at the time. New ones work.
    """

    def __init__(self, port: int, round_trip: float = 0) -> None:
        self._target = ("127.0.0.1", port)
        self._delay = round_trip / 2
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._sockets: list[socket.socket] = []
        self._frozen: set[socket.socket] = set()
        self._allowance: int | None = None
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        self._start(self._accept)
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._threads[0].join()
        self.cut()
        for thread in self._threads:
            thread.join()
        for each in (self._listener, *self._sockets):
            each.close()

    def cut(self) -> None:
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def cut_after(self, uploaded_bytes: int) -> None:
        self._allowance = uploaded_bytes

    def freeze(self) -> None:
        """Drop everything, and tell neither end."""
        self._frozen.update(self._sockets)

    def _start(self, target: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=target, args=arguments, daemon=True)
        self._threads.append(thread)
        thread.start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                for source, sink in ((client, server), (server, client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    queue = SimpleQueue[tuple[float, bytes]]()
                    self._start(self._listen, source, queue)
                    self._start(self._forward, queue, sink, source is client)

    def _listen(self, source: socket.socket, queue: SimpleQueue[tuple[float, bytes]]) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                queue.put((time.monotonic() + self._delay, data))
        queue.put((0, b""))

    def _forward(
        self, queue: SimpleQueue[tuple[float, bytes]], sink: socket.socket, upward: bool
    ) -> None:
        with suppress(OSError):
            while (item := queue.get())[1]:
                due, data = item
                time.sleep(max(due - time.monotonic(), 0))
                if upward and self._allowance is not None:
                    self._allowance -= len(data)
                    if self._allowance < 0:
                        self._allowance = None
                        self.cut()
                if sink not in self._frozen:
                    sink.sendall(data)
            if sink not in self._frozen:
                sink.shutdown(socket.SHUT_WR)
