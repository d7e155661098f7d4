"""A log as bytes: a header line, then one event a line."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pydantic_core import from_json

from dsh_session import SessionHeader, read_header

REMEDY = "Repair the line, or keep a copy and cut the file to its first {lines} lines."


def as_utf8(data: bytes) -> bytes:
    """Windows PowerShell writes redirected output as UTF-16."""
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").encode()
    return data


def split_lines(data: bytes, limit: int = -1) -> list[bytes]:
    """Not `splitlines`: no byte may be lost, since the length says where the log goes on."""
    if b"\r" in data:
        data = re.sub(rb"\r(?!\n)", b"\n", data)
    return data.split(b"\n", limit)


def parse_header(line: bytes, path: Path, *, allow_newer: bool = False) -> SessionHeader:
    return read_header(line.removeprefix(BOM_UTF8), str(path), allow_newer=allow_newer)


class LogReader:
    """Reads the header at once, and the other lines as they are asked for."""

    def __init__(self, file: BinaryIO, path: Path, session_id: str) -> None:
        self.length = 0
        """How many bytes the log takes, once it has been read. A torn last record is left out."""
        self.ends_line = True
        self.lines = self._split(file)
        # The file's name decides, so that a copy made by hand is a session of its own.
        self.header = parse_header(next(self.lines, b""), path).model_copy(
            update={"id": session_id}
        )

    def _split(self, file: BinaryIO) -> Iterator[bytes]:
        while block := b"".join(file.readlines(1 << 18)):
            *lines, last = split_lines(block)
            torn = 0 if _is_json(last) or not (self.length or lines) else len(last)
            self.length += len(block) - torn
            if len(block) > torn:
                self.ends_line = block.endswith(b"\n", 0, len(block) - torn)
            yield from lines
            if last and not torn:
                yield last
            if last:  # Its writer may go on, but the rest of that line would look like damage.
                return


def _is_json(line: bytes) -> bool:
    try:
        from_json(line)
    except ValueError:
        return False
    return True
