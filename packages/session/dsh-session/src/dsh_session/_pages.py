"""Events that are held as objects while they are recent, and as compressed lines after that."""

import os
import sys
import threading
import weakref
import zlib
from bisect import bisect_right
from collections import OrderedDict
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from typing_extensions import override

from dsh_session import _records
from dsh_session._events import Record, SessionEvent, is_registered
from dsh_session._lazy import LazySequence

PAGE_BYTES = 256 << 10
_BYTES_IN_MEMORY = 1 << 20
_OPEN_PAGES = 2


class _Extent(NamedTuple):
    offset: int
    length: int


class _Shelf:
    """Keeps its first megabyte in memory, and the rest in a temporary file that has no name."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None
        self._size = 0
        self._end = 0
        self._pid = os.getpid()

    def put(self, data: bytes) -> bytes | _Extent:
        self._size += len(data)
        # A forked child shares the file, and would write over its parent's next pages.
        if self._size > _BYTES_IN_MEMORY and os.getpid() == self._pid:
            with suppress(OSError):  # A full disk costs memory, and never an event.
                extent = _Extent(self._end, len(data))
                if _write(self._file or self._open(), data, extent.offset) == len(data):
                    self._end += len(data)
                    return extent
        return data

    def get(self, place: bytes | _Extent) -> bytes:
        if isinstance(place, bytes):
            return place
        assert self._file
        return _read(self._file, place)

    def _open(self) -> BinaryIO:
        from tempfile import TemporaryFile

        self._file = file = TemporaryFile(buffering=0)  # noqa: SIM115
        # Events are read after their session has closed, too, and by `atexit` handlers.
        weakref.finalize(self, file.close).atexit = False
        return file


def _write(file: BinaryIO, data: bytes, offset: int) -> int:
    if sys.platform == "win32":
        file.seek(offset)
        return file.write(data)
    return os.pwrite(file.fileno(), data, offset)


def _read(file: BinaryIO, extent: _Extent) -> bytes:
    """Forked children share the file's position, so it is used only where nothing forks."""
    if sys.platform == "win32":
        file.seek(extent.offset)
        return file.read(extent.length)
    return os.pread(file.fileno(), extent.length, extent.offset)


class Pages(LazySequence[SessionEvent]):
    def __init__(self) -> None:
        self.first_recent = 0
        self._recent: list[SessionEvent] = []
        self._lines: list[bytes] = []
        self._recent_bytes = 0
        self._starts: list[int] = []
        self._places: list[bytes | _Extent] = []
        self._shelf = _Shelf()
        self._open = OrderedDict[int, list[bytes]]()
        self._kept: dict[int, SessionEvent] = {}
        """Old events that parsing might not give back as they were."""
        self._lock = threading.Lock()
        """An export may read in a thread while the session goes on."""

    @override
    def __len__(self) -> int:
        with self._lock:
            return self.first_recent + len(self._recent)

    @override
    def item(self, index: int) -> SessionEvent:
        with self._lock:
            if index >= self.first_recent:
                return self._recent[index - self.first_recent]
            page = bisect_right(self._starts, index) - 1
            line = self._lines_of(page)[index - self._starts[page]]
        return self._kept.get(index) or SessionEvent.from_json(line)

    def span(self, start: int, stop: int) -> list[SessionEvent] | None:
        """Those events, if all of them are recent."""
        with self._lock:
            first = self.first_recent
            return self._recent[start - first : stop - first] if start >= first else None

    def add(self, event: SessionEvent, line: bytes) -> None:
        self._recent.append(event)
        self._lines.append(line)
        self._recent_bytes += len(line)

    def due(self) -> int:
        """How many events are ready to be put away."""
        if self._recent_bytes < 2 * PAGE_BYTES:
            return 0
        count = size = 0
        for line in self._lines[:-1]:
            if (size := size + len(line)) > PAGE_BYTES and count:
                break
            count += 1
        return count

    def put_away(self, count: int) -> None:
        # JSON has no raw NUL, whereas a row of a database may be spread over several lines.
        data = b"\0".join(self._lines[:count])
        leaving = self._recent[:count]
        exact = set(filter(_parses_back, {type(event.record) for event in leaving}))
        for index, event in enumerate(leaving, self.first_recent):
            if type(event.record) not in exact:
                self._kept[index] = event
        with self._lock:
            self._places.append(self._shelf.put(zlib.compress(data, 1)))
            self._starts.append(self.first_recent)
            del self._recent[:count], self._lines[:count]
            self.first_recent += count
            self._recent_bytes -= len(data) - (count - 1)

    def _lines_of(self, page: int) -> list[bytes]:
        if page not in self._open:
            self._open[page] = zlib.decompress(self._shelf.get(self._places[page])).split(b"\0")
            if len(self._open) > _OPEN_PAGES:
                self._open.popitem(last=False)
        self._open.move_to_end(page)
        return self._open[page]


def _parses_back(kind: type[Record]) -> bool:
    """A plugin's class may be loaded late or twice, or may turn a `None` into a default."""
    return kind.__module__ == _records.__name__ and is_registered(kind)
