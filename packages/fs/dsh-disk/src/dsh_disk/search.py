"""Finds files and lines. It runs as a process of its own, as only that can stop a runaway regex."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from itertools import groupby
from typing import Any, BinaryIO, Callable, Iterable, Iterator, Mapping, Pattern

from dsh_disk._globs import compile_glob
from dsh_disk._listing import listing
from dsh_disk._ripgrep import candidates
from dsh_disk._walk import Walk
from dsh_disk.access import is_within, require_readable
from dsh_disk.formats import as_text
from dsh_disk.places import Place, explained, reach, real_path
from dsh_disk.private import view_of
from dsh_portable.errors import HostError

MAX_FILES = 100
MAX_MATCHES = 250
MAX_LINE_BYTES = 2000

_PLAIN_BYTES = 1 << 16
_BLOCK_CHARS = 1 << 18
_LINE_CHARS = 16 << 20
"""A longer line is searched in parts."""
_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\x5b-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


def answer(request: Mapping[str, Any]) -> dict[str, str]:
    """The `text` for the model, with the `code` of the error if that is what it tells of."""
    try:
        with explained(request["path"]):
            view = view_of(request["policy"])
            root = real_path(request["path"], view)
            require_readable(request["policy"], root)
            with reach(root, view=view):
                os.stat(view.stored(root))
        walk = Walk(root, request["policy"], request["seconds"])
        text, notes = (_glob if request["tool"] == "glob" else _grep)(walk, request)
    except HostError as error:
        return {"code": error.code, "text": str(error)}
    if walk.stopped_in:
        where = _shown(walk.stopped_in, request["cwd"])
        notes.append(f"Incomplete: time ran out in {where}. Narrow path to search the rest")
    if walk.denied:
        notes.append(f"Paths left out because the sandbox denies them: {walk.denied}")
    if walk.unreadable:
        notes.append(f"Paths left out because they could not be read: {walk.unreadable}")
    return {"text": "\n\n".join([text, *(f"({note})" for note in notes)])}


def _glob(walk: Walk, request: Mapping[str, Any]) -> tuple[str, list[str]]:
    if not os.path.isdir(walk.view.stored(walk.root)):
        raise HostError("FS_NOT_DIRECTORY", f"{request['path']} is not a directory")
    pattern, within = _file_pattern(request["pattern"], walk.root)
    ranked = []
    for found in walk.files(with_ignored=True, within=within):
        if pattern.fullmatch(found.relative):
            with suppress(OSError):
                modified = found.entry.stat(follow_symlinks=False).st_mtime_ns
                ranked.append((found.ignored, -modified, found.path))
    names = (_shown(path, request["cwd"]) for _, _, path in sorted(ranked))
    text, notes = listing(names, "files", MAX_FILES, request["spill_directory"])
    return text or "No files found", notes


def _grep(walk: Walk, request: Mapping[str, Any]) -> tuple[str, list[str]]:
    regex = _regex(request["pattern"])
    paths: Iterable[str] = [walk.root]
    if os.path.isdir(walk.view.stored(walk.root)):
        include, within = _file_pattern(request["include"] or "*", walk.root)
        files = walk.files(with_ignored=False, within=within)
        included = (found.path for found in files if include.fullmatch(found.relative))
        paths = candidates(included, regex.pattern, walk.policy, _storing(walk))
    matches = _matches(walk, paths, regex, request["cwd"])
    text, notes = listing(matches, "matches", MAX_MATCHES, request["spill_directory"])
    return text or "No matches found", notes


def _storing(walk: Walk) -> Callable[[str], str]:
    """Where each file really is. Most walks meet no private folder, and need not ask."""
    view = walk.view
    is_real = view.folder_of(walk.root) is None
    if is_real and not any(is_within(folder, [walk.root]) for folder in view.stores):
        return str
    return view.stored


def _matches(walk: Walk, paths: Iterable[str], regex: Pattern[str], cwd: str) -> Iterator[str]:
    for place in _places(walk, paths):
        heading = f"\n{_shown(place.path, cwd)}\n"
        try:
            with explained(place.path):
                for line in _matching_lines(place, regex):
                    yield heading + line
                    heading = ""
        except HostError as error:
            if place.path == walk.root:
                raise
            walk.unreadable += error.code != "FS_NOT_TEXT"


def _places(walk: Walk, paths: Iterable[str]) -> Iterator[Place]:
    """A directory is reached once, for all of its files."""
    stored = _storing(walk)
    for _, siblings in groupby(paths, lambda path: os.path.dirname(stored(path))):
        rest = iter(siblings)
        first = next(rest)
        try:
            with explained(first), reach(first, view=walk.view) as place:
                yield place
                yield from (place.beside(os.path.basename(path)) for path in rest)
        except HostError:
            if first == walk.root:
                raise
            walk.unreadable += 1 + len(list(rest))


def _matching_lines(place: Place, regex: Pattern[str]) -> Iterator[str]:
    with place.open_regular() as file:
        number = 1
        for block in _blocks(file, place.path):
            lines = block.replace("\r\n", "\n").split("\n")
            for offset, match in enumerate(map(regex.search, lines if lines[-1] else lines[:-1])):
                if match:
                    yield f"Line {number + offset}: {_around(match.string, match.start())}"
            number += len(lines) - 1


def _blocks(file: BinaryIO, path: str) -> Iterator[str]:
    """Of whole lines. Most files are small and plain, and need no guess at their format."""
    start = file.read(_PLAIN_BYTES)
    if len(start) < _PLAIN_BYTES and start.isascii() and not (b"\0" in start or b"\r" in start):
        yield start.decode()
        return
    file.seek(0)
    with as_text(file, path) as text:
        yield from iter(lambda: text.read(_BLOCK_CHARS) + text.readline(_LINE_CHARS), "")


def _around(line: str, hit: int) -> str:
    if len(line) <= MAX_LINE_BYTES and len(line.encode()) <= MAX_LINE_BYTES:
        return line
    start = max(hit - MAX_LINE_BYTES // 8, 0)
    part = line[start : start + MAX_LINE_BYTES].encode()[:MAX_LINE_BYTES].decode(errors="ignore")
    shown = f"characters {start + 1}-{start + len(part)} of {len(line)}"
    return f"{part} (line truncated) [{shown}; search for other text to see other parts]"


def _regex(pattern: str) -> Pattern[str]:
    spelt_out = re.sub(r"\[:(\w+):\]", lambda name: _POSIX_CLASSES.get(name[1], name[0]), pattern)
    try:
        return re.compile(spelt_out)
    except (re.error, OverflowError, RecursionError) as error:
        message = f"not a Python regular expression: {error}. Escape literal ( [ * + ? with \\."
        raise HostError("SEARCH_INVALID_PATTERN", message) from None


def _file_pattern(glob: str, root: str) -> tuple[Pattern[str], str]:
    """The compiled glob, and the directories that it starts with."""
    for start in (root.rstrip(os.sep) + os.sep, "./"):
        if glob.startswith(start):
            glob = "/" + glob[len(start) :]
            break
    else:
        if os.path.isabs(glob) or glob.startswith(("../", "~/")):
            message = f"{glob} leaves {root}. Give the directory as path, and the rest as the glob."
            raise HostError("SEARCH_INVALID_PATTERN", message)
    literal = re.split(r"[*?[{\\]", glob.lstrip("/"))[0]
    try:
        return compile_glob(glob), literal[: literal.rfind("/") + 1]
    except (re.error, RecursionError):
        message = f"{glob} is not a glob: check its braces and brackets"
        raise HostError("SEARCH_INVALID_PATTERN", message) from None


def _shown(path: str, cwd: str) -> str:
    inside = cwd.rstrip(os.sep) + os.sep
    return path[len(inside) :] if path.startswith(inside) else path
