"""The operations that change nothing."""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress
from typing import Mapping, Sequence, TextIO

from dsh_disk.access import Policy, read_refusal, refuses_some_of, require_readable
from dsh_disk.formats import as_text, format_of
from dsh_disk.places import explained, reach, read_whole, reading, real_path, scan, version_of
from dsh_disk.private import View, view_of
from dsh_portable.errors import HostError

_CHUNK = 1 << 20
_MAX_COUNTED_CHUNKS = 64
_SEEK_SECONDS = 30
_POSIX = os.name == "posix"


def stat_all(paths: Sequence[str], policy: Policy) -> list[dict[str, object]]:
    view = view_of(policy)
    return [_entry(path, policy, view) for path in paths]


def list_dir(path: str, policy: Policy) -> dict[str, dict[str, object]]:
    with explained(path):
        view = view_of(policy)
        real = real_path(path, view)
        require_readable(policy, real)
        if _entry(real, policy, view)["type"] in ("file", "other"):
            raise HostError("FS_NOT_DIRECTORY", f"{path} is not a directory")
        may_refuse = refuses_some_of(policy, real)
        with scan(real, view) as children:
            entries = {each.name: _child(real, each, policy, view, may_refuse) for each in children}
    for entry in entries.values():
        if entry["type"] == "missing":
            entry["type"] = "other"
    return entries


def read_bytes(path: str, max_bytes: int, policy: Policy) -> bytes:
    with reading(path, policy) as (real, file):
        return read_whole(file, real, max_bytes)


def read_range(path: str, offset: int, length: int, policy: Policy) -> bytes:
    with reading(path, policy) as (_, file):
        file.seek(offset)
        return file.read(max(length, 0))


def read_text(path: str, max_bytes: int, policy: Policy) -> dict[str, object]:
    with reading(path, policy) as (real, file):
        version = version_of(os.fstat(file.fileno()))
        data = read_whole(file, real, max_bytes)
    found = format_of(data, real)
    return {"path": real, "version": version, "encoding": found.encoding, "text": found.shown(data)}


def read_lines(path: str, window: Mapping[str, int], policy: Policy) -> dict[str, object]:
    with reading(path, policy) as (real, file), as_text(file, real) as text:
        version = version_of(os.fstat(file.fileno()))
        return {"path": real, "version": version, "encoding": text.encoding, **_lines(text, window)}


def _child(
    directory: str, child: os.DirEntry[str], policy: Policy, view: View, may_refuse: bool
) -> dict[str, object]:
    """What is no link has a real path already, which spares resolving and walking it."""
    path = os.path.join(directory, child.name)
    with suppress(OSError):
        status = child.stat(follow_symlinks=False)
        is_plain = _POSIX and not stat.S_ISLNK(status.st_mode)
        if is_plain and path not in view.stores and not (may_refuse and read_refusal(policy, path)):
            return _described(path, status)
    return _entry(path, policy, view)


def _entry(path: str, policy: Policy, view: View) -> dict[str, object]:
    try:
        path = real_path(path, view)
        if read_refusal(policy, path):
            return {"path": path, "type": "denied"}
        with reach(path, view=view) as place:
            status = place.status()
    except PermissionError:
        return {"path": path, "type": "denied"}
    except (HostError, OSError, UnicodeError):
        status = None
    if status is None:
        return {"path": path, "type": "missing"}
    return _described(path, status)


def _described(path: str, status: os.stat_result) -> dict[str, object]:
    kind = {stat.S_IFREG: "file", stat.S_IFDIR: "directory"}.get(stat.S_IFMT(status.st_mode))
    version = version_of(status)
    return {"path": path, "type": kind or "other", "version": version, "size": status.st_size}


def _lines(text: TextIO, window: Mapping[str, int]) -> dict[str, object]:
    lines: list[str] = []
    cut: list[int] = []
    width, room, number = window["max_line_chars"], window["max_bytes"], 0
    deadline = time.monotonic() + _SEEK_SECONDS
    while len(lines) < window["max_lines"]:
        line = _next_line(text, width + 2, deadline)
        if not line:
            break
        number += 1
        if number < window["first"]:
            continue
        line = line[:-2] if line.endswith("\r\n") else line.rstrip("\n")
        room -= len(line[:width].encode()) + 1
        if room < 0 and lines:
            break
        lines.append(line[:width])
        if len(line) > width:
            cut.append(number)
    rest = _count_lines(text)
    return {"lines": lines, "cut": cut, "total": None if rest is None else number + rest}


def _next_line(text: TextIO, limit: int, deadline: float) -> str:
    """The start of the next line. The rest of it is passed over, and never held in memory."""
    start = piece = text.readline(limit)
    while time.monotonic() < deadline:
        if not piece or piece.endswith("\n"):
            return start
        piece = text.readline(_CHUNK)
    raise HostError("FS_TOO_LARGE", f"those lines were not reached in {_SEEK_SECONDS} s")


def _count_lines(text: TextIO) -> int | None:
    count, last = 0, "\n"
    for _ in range(_MAX_COUNTED_CHUNKS):
        chunk = text.read(_CHUNK)
        if not chunk:
            return count + (last != "\n")
        count, last = count + chunk.count("\n"), chunk[-1]
    return None
