"""The head and tail of a stream in memory, and all of it in a spill file."""

from __future__ import annotations

import codecs
import os
from collections import deque
from contextlib import suppress
from typing import BinaryIO, NamedTuple


class Collect(NamedTuple):
    max_bytes: int
    spill_directory: str | None = None
    spill_max_bytes: int = 0


class Excerpt(NamedTuple):
    """A stream from some offset on. If nothing is omitted, all of it is in `head`."""

    head: str
    omitted: int
    tail: str
    next_offset: int
    spill_path: str | None


class FinishedSpills:
    """The oldest are deleted, so that a long session cannot fill the disk."""

    def __init__(self, max_bytes: int = 256 << 20) -> None:
        self._room = max_bytes
        self._kept: deque[tuple[str, int]] = deque()

    def add(self, path: str, size: int) -> None:
        self._kept.append((path, size))
        self._room -= size
        while self._room < 0 and len(self._kept) > 2:  # One command has two streams.
            oldest, freed = self._kept.popleft()
            self._room += freed
            with suppress(OSError):
                os.unlink(oldest)


class Collector:
    def __init__(self, limits: Collect, finished: FinishedSpills | None = None) -> None:
        self._limits = limits
        self._finished = finished
        self._kept = bytearray()
        """The head, followed directly by the tail."""
        self._head_size = limits.max_bytes // 2
        self._total = 0
        self._ended = False
        self._spill: _Spill | None = None

    def feed(self, data: bytes) -> None:
        max_bytes, directory, spill_max_bytes = self._limits
        if directory and self._total <= max_bytes < self._total + len(data):
            self._spill = _Spill(directory, spill_max_bytes)
            self._spill.write(bytes(self._kept))
        if self._spill:
            self._spill.write(data)
        self._total += len(data)
        self._kept += data
        excess = max(len(self._kept) - max_bytes, 0)
        del self._kept[self._head_size : self._head_size + excess]

    def end(self) -> None:
        if self._spill and not self._ended:
            self._spill.close()
            if self._finished and (path := self._spill.path_if_whole()):
                self._finished.add(path, self._total)
        self._ended = True

    def read(self, offset: int) -> Excerpt:
        """A character that is still arriving is left for the next read."""
        offset = min(max(offset, 0), self._total)
        dropped = self._total - len(self._kept)
        spill_path = self._spill.path_if_whole() if self._spill else None
        if not dropped or offset >= self._head_size + dropped:
            text, pending = _decode(self._kept[offset - dropped :], self._ended)
            return Excerpt(text, 0, "", self._total - pending, spill_path)
        head_bytes = self._kept[offset : self._head_size]
        tail_bytes = _from_boundary(self._kept[self._head_size :])
        head, cut = _decode(head_bytes, final=False)
        tail, pending = _decode(tail_bytes, self._ended)
        omitted = self._total - offset - (len(head_bytes) - cut) - len(tail_bytes)
        return Excerpt(head, omitted, tail, self._total - pending, spill_path)


def _decode(data: bytearray, final: bool) -> tuple[str, int]:
    """The text, and how many bytes at the end begin a character that they do not finish."""
    text, used = codecs.utf_8_decode(data, "replace", final)
    return text, len(data) - used


def _from_boundary(data: bytearray) -> bytearray:
    start = 0
    while start < min(3, len(data)) and data[start] & 0xC0 == 0x80:
        start += 1
    return data[start:]


class _Spill:
    """A private file that holds a whole stream. Once it cannot, it is deleted."""

    def __init__(self, directory: str, max_bytes: int) -> None:
        self._path = os.path.join(directory, f"output-{os.urandom(6).hex()}.log")
        self._max_bytes = max_bytes
        self._size = 0
        self._file: BinaryIO | None = None
        with suppress(OSError):
            self._file = open(self._path, "xb", buffering=0, opener=_private)  # noqa: SIM115

    def write(self, data: bytes) -> None:
        self._size += len(data)
        if self._file is None:
            return
        with suppress(OSError):
            if self._size <= self._max_bytes and self._file.write(data) == len(data):
                return
        self.close()
        with suppress(OSError):
            os.unlink(self._path)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
            self._file = None

    def path_if_whole(self) -> str | None:
        try:
            return self._path if os.lstat(self._path).st_size == self._size else None
        except OSError:
            return None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
