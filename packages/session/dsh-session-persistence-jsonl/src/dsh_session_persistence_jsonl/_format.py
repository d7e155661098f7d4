"""A log as bytes: a header line, then one event a line."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path

from pydantic_core import from_json

from dsh_session import SessionHeader, StoredLog, read_events, read_header

_REMEDY = "Repair the line, or keep a copy and cut the file to its first {lines} lines."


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


def parse_log(data: bytes, path: Path, session_id: str) -> tuple[StoredLog, int]:
    """The log, and how many bytes of `data` it takes. A torn last record is not counted."""
    first, *lines = split_lines(data)
    # The file's name decides, so that a copy made by hand is a session of its own.
    header = parse_header(first, path).model_copy(update={"id": session_id})
    length = len(data)
    if lines and not _is_json(lines[-1]):
        length -= len(lines.pop())
    return StoredLog(header, read_events(lines, str(path), _REMEDY)), length


def _is_json(line: bytes) -> bool:
    try:
        from_json(line)
    except ValueError:
        return False
    return True
