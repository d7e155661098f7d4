"""Tells the helper's output from that of other programs which hold the same pipe.

A login's start-up files can leave a job that prints at any moment. The system never splits a short
write, so the helper writes packets, one at a time. Each has a mark that only this connection
knows, and whatever lies between them is noise.
"""

from __future__ import annotations

import re
from binascii import crc32

from dsh_portable.errors import HostError

# It is text, because some pipes carry nothing else: a size, and the checksum of all data so far.
_HEAD = b"%04x%08x"
_HEAD_BYTES = 12
_IS_HEAD = re.compile(rb"[0-9a-f]{12}").fullmatch


class Packer:
    def __init__(self, mark: bytes, packet_bytes: int) -> None:
        self._mark = mark
        self._room = packet_bytes - len(mark) - _HEAD_BYTES
        self._checksum = 0

    def pack(self, data: bytes) -> list[bytes]:
        starts = range(0, len(data), self._room)
        return [self._packet(data[start : start + self._room]) for start in starts]

    def last(self) -> bytes:
        """The end. The pipe itself stays open for as long as another program holds it."""
        return self._packet(b"")

    def _packet(self, data: bytes) -> bytes:
        self._checksum = crc32(data, self._checksum)
        return self._mark + _HEAD % (len(data), self._checksum) + data


class Unpacker:
    """It keeps no noise, and raises `REMOTE_PROTOCOL` if any got inside a packet."""

    def __init__(self, mark: bytes) -> None:
        self._mark = mark
        self._unread = b""
        self._checksum = 0
        self.ended = False

    def feed(self, data: bytes) -> bytes:
        data, pieces, at = self._unread + data, [], 0
        while not self.ended:
            if (found := data.find(self._mark, at)) < 0:
                at = max(at, len(data) - len(self._mark))
                break
            at, start = found, found + len(self._mark) + _HEAD_BYTES
            if len(data) < start:
                break
            if not _IS_HEAD(head := data[start - _HEAD_BYTES : start]):
                raise _garbled()
            if len(data) < (end := start + int(head[:4], 16)):
                break
            pieces.append(data[start:end])
            self._checksum = crc32(pieces[-1], self._checksum)
            if self._checksum != int(head[4:], 16):
                raise _garbled()
            at, self.ended = end, start == end
        self._unread = data[at:]
        return b"".join(pieces)


def _garbled() -> HostError:
    return HostError("REMOTE_PROTOCOL", "a program on the way garbled what it sent")
