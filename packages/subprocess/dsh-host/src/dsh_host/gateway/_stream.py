"""A blocking socket that can be read by line, by count or to its end."""

from __future__ import annotations

import math
import socket
import time
from contextlib import suppress

_CHUNK_BYTES = 256 << 10


class MalformedError(Exception):
    """What was wrong with the other end's bytes. It costs that connection, and nothing else."""


class Stream:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.deadline = math.inf
        """For all the reads up to it together, so that a trickle cannot hold a connection."""
        self._unread = b""

    def peek(self) -> bytes:
        if not self._unread:
            self._fill()
        return self._unread[:1]

    def read(self, count: int) -> bytes:
        while len(self._unread) < count:
            self._fill()
        data, self._unread = self._unread[:count], self._unread[count:]
        return data

    def read_through(self, ending: bytes, limit: int) -> bytes:
        while (found := self._unread.find(ending, 0, limit)) < 0:
            if len(self._unread) >= limit:
                raise MalformedError(f"its head is longer than {limit >> 10} KiB")
            self._fill()
        return self.read(found + len(ending))

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def copy_to(self, other: Stream, count: float = math.inf) -> None:
        """Pass on `count` bytes, or fewer if this end stops sending."""
        first = self.read(int(min(count, len(self._unread))))
        other.send(first)
        count -= len(first)
        chunk = memoryview(bytearray(int(min(count, _CHUNK_BYTES))))
        while count and (size := self.socket.recv_into(chunk, int(min(count, len(chunk))))):
            other.socket.sendall(chunk[:size])
            count -= size

    def settle(self) -> None:
        """From here on the connection may be as slow as it likes."""
        self.deadline = math.inf
        self.socket.settimeout(None)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def shut(self, how: int = socket.SHUT_RDWR) -> None:
        """Any thread may call this, and it wakes those that wait."""
        with suppress(OSError):
            self.socket.shutdown(how)

    def _fill(self) -> None:
        if self.deadline != math.inf:
            self.socket.settimeout(max(self.deadline - time.monotonic(), 0.001))
        if not (data := self.socket.recv(1 << 16)):
            raise ConnectionAbortedError("the connection was closed early")
        self._unread += data
