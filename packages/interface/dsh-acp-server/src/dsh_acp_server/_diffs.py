"""A unified diff, as the old and new text that an editor wants."""

import re
from itertools import pairwise
from typing import NamedTuple

_HUNK = re.compile(r"^@@ -\d+(?:,\d+)? \+(\d+)(?:,\d+)? @@\n", re.MULTILINE)
_NEXT = re.compile(r"(?m)^(?:--- .*\n\+\+\+ .*|@@ -\d+,(?P<old>\d+) \+\d+,(?P<new>\d+) @@)\n")
_NO_NEWLINE = "\n\\ No newline at end of file\n"


class Hunk(NamedTuple):
    line: int
    """The first that differs, in the new file."""
    old: str
    new: str


class Diff(NamedTuple):
    path: str
    is_new: bool
    hunks: list[Hunk]
    is_cut: bool


def parse_diffs(text: str) -> list[Diff]:
    """Of several files. A hunk's counts say where it ends, as its lines may look like a header."""
    starts, position = [], 0
    while header := _NEXT.search(text, position):
        position = header.end()
        if header["old"] is None:
            starts.append(header.start())
            continue
        old, new = int(header["old"]), int(header["new"])
        while (old > 0 or new > 0) and (end := text.find("\n", position)) >= 0:
            sign, position = text[position], end + 1
            if text.startswith("\\ The rest", end + 1):
                break
            old, new = old - (sign in " -"), new - (sign in " +")
    parts = (text[start:end] for start, end in pairwise([*starts, len(text)]))
    return [diff for part in parts if (diff := parse_diff(part))]


def parse_diff(text: str) -> Diff | None:
    header, *parts = _HUNK.split(text)
    before, found, path = header.partition("\n+++ ")
    if not (found and before.startswith("--- ") and parts):
        return None
    hunks = [_hunk(int(start), body) for start, body in zip(parts[::2], parts[1::2], strict=True)]
    last_line = text.removesuffix("\n").rpartition("\n")[2]
    is_cut = last_line.startswith("\\") and not text.endswith(_NO_NEWLINE)
    path = before.removeprefix("--- ") if path == "/dev/null\n" else path.removesuffix("\n")
    return Diff(path, before == "--- /dev/null", hunks, is_cut)


def _hunk(start: int, body: str) -> Hunk:
    lines = re.findall(f"([ +-])([^\n]*)(?:{re.escape(_NO_NEWLINE)}|(\n))|[^\n]*\n", body)
    old = "".join(text + ending for sign, text, ending in lines if sign != "+")
    new = "".join(text + ending for sign, text, ending in lines if sign != "-")
    unchanged = next((index for index, line in enumerate(lines) if line[0] != " "), 0)
    return Hunk(max(start + unchanged, 1), old, new)
