"""Values over a socket pair. Only dsh holds its ends, so they can be pickled."""

import asyncio
import pickle
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, NamedTuple

_HEADER = 8


class Line(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def send(self, value: object) -> None:
        """It never waits: each attempt has at most one message under way."""
        if not self.writer.is_closing():
            data = pickle.dumps(value)
            self.writer.write(len(data).to_bytes(_HEADER) + data)

    async def received(self) -> AsyncIterator[Any]:
        """Until the other end is gone."""
        with suppress(EOFError, OSError):
            while True:
                size = int.from_bytes(await self.reader.readexactly(_HEADER))
                yield pickle.loads(await self.reader.readexactly(size))


@asynccontextmanager
async def open_line(end: socket.socket) -> AsyncIterator[Line]:
    line = Line(*await asyncio.open_connection(sock=end))
    with closing(line.writer):
        yield line
