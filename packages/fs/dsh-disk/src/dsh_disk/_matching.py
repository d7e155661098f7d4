"""The lines of one file that a pattern matches."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import deque
from itertools import accumulate
from typing import BinaryIO, Iterator, NamedTuple, Pattern

from dsh_disk.formats import as_text
from dsh_disk.places import Place
from dsh_portable.errors import HostError

MAX_LINE_BYTES = 2000
MAX_MULTILINE_CHARS = 32 << 20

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


class Matcher(NamedTuple):
    regex: Pattern[str]
    multiline: bool
    before: int
    after: int

    def matches(self, place: Place) -> Iterator[str]:
        """Each is a matching line, with the lines around it that no other has shown."""
        earlier: deque[tuple[int, str]] = deque(maxlen=self.before)
        shown: list[str] = []
        last = 0
        for number, line, hit in self._lines(place):
            if hit is not None:
                if shown:
                    yield "\n".join(shown)
                shown = [f"Line {n}- {_around(text, 0)}" for n, text in earlier]
                shown.append(f"Line {number}: {_around(line, hit)}")
                earlier.clear()
                last = number
                if not self.after:
                    yield "\n".join(shown)
                    shown = []
            elif shown and number <= last + self.after:
                shown.append(f"Line {number}- {_around(line, 0)}")
            else:
                earlier.append((number, line))
        if shown:
            yield "\n".join(shown)

    def _lines(self, place: Place) -> Iterator[tuple[int, str, int | None]]:
        """A line's number and text, and where the match starts. Others come only as context."""
        with place.open_regular() as file:
            number, blocks = 1, _blocks(file, place.path)
            for block in [_whole(blocks, place.path)] if self.multiline else blocks:
                lines = block.replace("\r\n", "\n").split("\n")
                ended = lines if lines[-1] else lines[:-1]
                if self.multiline:
                    hits = self._across(lines)
                else:
                    found = enumerate(map(self.regex.search, ended))
                    hits = {index: match.start() for index, match in found if match}
                for index in range(len(ended)) if self.before or self.after else hits:
                    if index < len(ended):
                        yield number + index, ended[index], hits.get(index)
                number += len(lines) - 1

    def _across(self, lines: list[str]) -> dict[int, int]:
        starts = [0, *accumulate(len(line) + 1 for line in lines)]
        hits: dict[int, int] = {}
        for match in self.regex.finditer("\n".join(lines)):
            first = bisect_right(starts, match.start()) - 1
            hits.setdefault(first, match.start() - starts[first])
            for index in range(first + 1, bisect_right(starts, match.end() - 1)):
                hits.setdefault(index, 0)
        return hits


def compile_regex(pattern: str, *, ignore_case: bool, multiline: bool) -> Pattern[str]:
    spelt_out = re.sub(r"\[:(\w+):\]", lambda name: _POSIX_CLASSES.get(name[1], name[0]), pattern)
    flags = re.IGNORECASE * ignore_case | (re.MULTILINE | re.DOTALL) * multiline
    try:
        return re.compile(spelt_out, flags)
    except (re.error, OverflowError, RecursionError) as error:
        message = f"not a Python regular expression: {error}. Escape literal ( [ * + ? with \\."
        raise HostError("SEARCH_INVALID_PATTERN", message) from None


def _whole(blocks: Iterator[str], path: str) -> str:
    text = ""
    for block in blocks:
        text += block
        if len(text) > MAX_MULTILINE_CHARS:
            raise HostError("FS_TOO_LARGE", f"{path} is too large for multiline. Leave that out")
    return text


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
