"""Where one message ends and the next begins."""

import re
from typing import Literal

import anyio
from anyio.abc import ByteReceiveStream

from dsh_jsonrpc._errors import ConnectionLostError

Framing = Literal["content-length", "lines"]

STREAM_ENDED = (anyio.EndOfStream, anyio.ClosedResourceError, anyio.BrokenResourceError, OSError)

_MAX_HEADER_BYTES = 4096
_MAX_HEADERS = 16
_HEADER = re.compile(rb"([A-Za-z][\w-]*):(.*)")


def frame(body: bytes, framing: Framing) -> bytes:
    if framing == "lines":
        return body + b"\n"
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


class FrameReader:
    """Holds at most one message and one chunk of the stream."""

    def __init__(self, stream: ByteReceiveStream, framing: Framing, max_bytes: int) -> None:
        self._stream = stream
        self._framing = framing
        self._max_bytes = max_bytes
        self._buffer = bytearray()
        self._ended = False

    async def read(self) -> bytes:
        """The next body, or `ConnectionLostError`."""
        if self._framing == "lines":
            while (line := await self._line(self._max_bytes)) is not None:
                if line.strip():
                    return line
            raise self._too_large()
        length = await self._content_length()
        if length > self._max_bytes:
            raise self._too_large()
        while len(self._buffer) < length:
            await self._fill()
        return self._take(length)

    async def _content_length(self) -> int:
        length = None
        for _ in range(_MAX_HEADERS):
            line = await self._line(_MAX_HEADER_BYTES)
            if line == b"" and length is not None:
                return length
            if line is None or not (header := _HEADER.fullmatch(line)):
                break
            if header[1].lower() == b"content-length":
                if not re.fullmatch(rb"\s*\d{1,18}\s*", header[2]):
                    break
                length = int(header[2])
        seen = (self._buffer if line is None else line)[:80].decode(errors="replace")
        message = f"The other end sent {seen!r} where a Content-Length header belongs."
        raise ConnectionLostError("RPC_BAD_FRAME", message)

    async def _line(self, limit: int) -> bytes | None:
        """A line without its ending, or `None` if it is longer than `limit`."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if searched > limit + len(b"\r"):
                return None
            await self._fill()
        line = self._take(end + 1)[:-1].removesuffix(b"\r")
        return line if len(line) <= limit else None

    async def _fill(self) -> None:
        if self._ended:
            raise ConnectionLostError("RPC_CLOSED", "The other end closed the connection.")
        try:
            self._buffer += await self._stream.receive()
        except STREAM_ENDED:
            self._ended = True
            if self._framing == "lines":
                # The last line counts even without its ending.
                self._buffer += b"\n"

    def _take(self, count: int) -> bytes:
        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        return taken

    def _too_large(self) -> ConnectionLostError:
        message = f"The other end sent a message of more than {self._max_bytes:,} bytes."
        return ConnectionLostError("RPC_TOO_LARGE", message)
