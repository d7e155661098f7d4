# mypy: disable-error-code="explicit-override"
"""Our ends of a child's pipes."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import Callable
from typing import IO

_BUFFER_BYTES = 64 * 1024


def socket_of(file: IO[bytes]) -> socket.socket:
    """It is closed apart from the file."""
    return socket.socket(fileno=os.dup(file.fileno()))


class Drain(asyncio.Protocol):
    """Reads as fast as the child writes."""

    def __init__(self, feed: Callable[[bytes], None], end: Callable[[], None] | None = None):
        self._feed = feed
        self._end = end
        self._transport: asyncio.BaseTransport | None = None
        self.ended = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._feed(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._end:
            self._end()
        self.ended.set()

    async def close(self) -> None:
        if self._transport:
            self._transport.close()
            await self.ended.wait()


class Reader(Drain):
    """Reads on demand: a child whose output is not read is made to wait."""

    def __init__(self) -> None:
        self._buffer = asyncio.StreamReader(_BUFFER_BYTES)
        super().__init__(self._buffer.feed_data, self._buffer.feed_eof)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._buffer.set_transport(transport)

    async def read(self, max_bytes: int) -> bytes:
        """Empty at the end of the stream."""
        return await self._buffer.read(max_bytes)


class Writer(asyncio.Protocol):
    _transport: asyncio.WriteTransport

    def __init__(self) -> None:
        self._connected = self._broken = False
        self._has_room, self._ended = asyncio.Event(), asyncio.Event()
        self._has_room.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self._transport, self._connected = transport, True

    def pause_writing(self) -> None:
        self._has_room.clear()

    def resume_writing(self) -> None:
        self._has_room.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._broken = exc is not None
        self._has_room.set()
        self._ended.set()

    async def write(self, data: bytes) -> None:
        """Waits while the child is behind. Raises `BrokenPipeError` once it has stopped reading."""
        await self._has_room.wait()
        if self._transport.is_closing():
            raise BrokenPipeError
        self._transport.write(data)
        await self._has_room.wait()
        if self._broken:
            raise BrokenPipeError

    def finish(self, last: bytes = b"") -> None:
        """Give the child the end of its input, after whatever is still to be written."""
        if not self._transport.is_closing():
            self._transport.write(last)
            self._transport.close()

    async def close(self) -> None:
        if self._connected:
            if not self._transport.is_closing() or self._transport.get_write_buffer_size():
                self._transport.abort()
            await self._ended.wait()
