"""Server-sent events, from bytes that may be split anywhere."""

import codecs

MAX_EVENT_BYTES = 8 * 1024 * 1024


class EventParser:
    """Gives the data of each event. Both wires repeat an event's name there."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False
        self._is_first_line = True

    def feed(self, chunk: bytes) -> list[bytes]:
        """Raises `ValueError` once an event passes `MAX_EVENT_BYTES`."""
        events: list[bytes] = []
        data, size = self._data, self._size
        for line in self._lines(chunk):
            if line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
                size += len(line)
            elif data and not line and size <= MAX_EVENT_BYTES:
                events.append(b"\n".join(data))
                data, size = [], 0
        self._data, self._size = data, size
        if size + len(self._line) > MAX_EVENT_BYTES:
            raise ValueError(f"an event is larger than {MAX_EVENT_BYTES >> 20} MiB")
        return events

    def _lines(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        split_crlf = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        *lines, rest = chunk[split_crlf:].split(b"\n")
        if lines:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
            if self._is_first_line:
                lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
                self._is_first_line = False
        self._line += rest
        return lines
